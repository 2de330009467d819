"""Linear maps of many short rows. Backward takes all three gradients in one pass over the rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.ops import reference
from gnnkit.ops.cpu import product_loops, wide_products
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import Array, even_bounds, values_of
from gnnkit.ops.cpu.simd.columns import SLOPES, describe_columns, empty_sums
from gnnkit.ops.cpu.simd.lanes import BEATS_THE_BLAS
from gnnkit.ops.cpu.simd.rows import aligned_rows, aligned_zeros, summed_copies
from gnnkit.ops.cpu.simd.tiles import BLOCK_ROWS, NO_FLOOR
from gnnkit.ops.derivatives import first_order

# The BLAS is better at a weight that outgrows the cache, and cheaper to call for a small product.
_MOST_WEIGHTS = wide_products.LEAST_WEIGHTS - 1
_LEAST_WORK = 1 << 22


def multiply_rows(
    x: Tensor, weight: Tensor, bias: Tensor | None, floor: Any, measure: bool = False, row_scale: Any = None
) -> tuple[Tensor, Array]:
    """The result and, with `measure`, the sums that its norm needs."""
    rows, d_out = x.shape[0], weight.shape[0]
    bounds, out = even_bounds(rows), new_matrix(rows, d_out)
    start = np.zeros(d_out, np.float32) if bias is None else values_of(bias.contiguous())
    block, sums = empty_sums(len(bounds) - 1, d_out)
    inputs = x, aligned_rows(values_of(weight).T), start.reshape(-1, d_out), floor
    product_loops.forward(bounds, *inputs, out, measure, row_scale, block, sums)
    return out, sums


def gradients(ctx: Any, x: Tensor, weight: Tensor, grad: Array, z: Any, tail: Any) -> list[Tensor | None]:
    """Of x, the weight and the bias. `grad` is at the product `z`, or behind `tail` if z is given."""
    (rows, d_out), d_in, (for_x, _, for_bias) = grad.shape, x.shape[1], ctx.needs_input_grad[:3]
    parts = len(bounds := even_bounds(rows)) - 1
    grad_x, held = new_matrix(rows if for_x else 0, d_in), np.empty((parts * BLOCK_ROWS, d_out), np.float32)
    grad_weight, grad_bias = aligned_zeros(parts * d_out, d_in), np.zeros((parts, d_out), np.float32)
    inputs = x, aligned_rows(values_of(weight)), np.zeros(d_in, np.float32), grad
    through = z is not None, grad if z is None else z, *tail
    product_loops.backward(bounds, *inputs, *through, held, grad_x, grad_weight, grad_bias)
    return [
        grad_x if for_x else None,
        torch.from_numpy(summed_copies(grad_weight, d_out, d_in)),
        torch.from_numpy(summed_copies(grad_bias, 1, d_out)[0]) if for_bias else None,
    ]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        out, sums = multiply_rows(x, weight, bias, np.float32(0) if relu else NO_FLOOR)
        ctx.bias_by_row = bias is not None and bias.dim() == 2
        ctx.relu = None, describe_columns(None, sums, 0), SLOPES["relu"]
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, out = ctx.saved_tensors
        grad_x, grad_weight, grad_bias = gradients(
            ctx, x, weight, values_of(grad.contiguous()), out, ctx.relu
        )
        return grad_x, grad_weight, grad if ctx.bias_by_row else grad_bias, None


def suits(x: Tensor, weight: Tensor, bias: Tensor | None, *, bias_by_row: bool = False) -> bool:
    """What does not fit is left to torch, to refuse in its own words."""
    if not (BEATS_THE_BLAS and x.dim() == 2 and weight.shape[1:] == x.shape[1:]):
        return False
    if weight.numel() > _MOST_WEIGHTS or x.shape[0] * weight.numel() < _LEAST_WORK:
        return False
    shapes = [weight.shape[:1], *[(x.shape[0], weight.shape[0])] * bias_by_row]
    alike = all(each.dtype == x.dtype and each.is_cpu for each in (weight, bias) if each is not None)
    return alike and (bias is None or bias.shape in shapes)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    if suits(x, weight, bias, bias_by_row=not relu):
        return _Linear.apply(x.contiguous(), weight, bias, relu)
    if wide_products.suits(x, weight, bias):
        out = wide_products.WideLinear.apply(x, weight, bias)
        return out.relu_() if relu else out
    return reference.linear(x, weight, bias, relu)
