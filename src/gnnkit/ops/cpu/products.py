"""Linear maps of many short rows. Backward takes all three gradients in one pass over the rows."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.ops import reference
from gnnkit.ops.cpu.lanes import LANES, splat, where
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, helper, values_of
from gnnkit.ops.cpu.rows import add_to_row, aligned_rows, aligned_zeros, row, set_row, summed_copies
from gnnkit.ops.cpu.tiles import (
    BLOCK_ROWS,
    HAS_WIDE_REGISTERS,
    NO_FLOOR,
    add_transposed,
    every_row,
    multiply,
    rows_from,
)
from gnnkit.ops.derivatives import first_order

# The BLAS is better at a weight that outgrows the cache, and cheaper to call for a small product.
_MOST_WEIGHTS = 1 << 17
_LEAST_WORK = 1 << 22


@Kernel
def _forward(bounds: Array, x: Array, weight: Array, bias: Array, floor: float, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            sizes = min(BLOCK_ROWS, bounds[part + 1] - i), x.shape[1], out.shape[1]
            ahead = rows_from(x, i + BLOCK_ROWS), rows_from(out, i + BLOCK_ROWS)
            start = every_row(bias) if len(bias) == 1 else rows_from(bias, i)
            multiply(rows_from(x, i), rows_from(weight, 0), start, rows_from(out, i), sizes, floor, ahead)


@helper
def through_relu(grad: Array, out: Array, first: int, rows: int, kept: Array, kept_first: int) -> None:
    for r in range(rows):
        for c in range(0, grad.shape[1], LANES):
            set_row(kept, kept_first + r, c, where(row(out, first + r, c) > 0, row(grad, first + r, c), 0))


@helper
def add_rows(values: Array, first: int, rows: int, totals: Array, part: int) -> None:
    for c in range(0, values.shape[1], LANES):
        summed = splat(0)
        for i in range(first, first + rows):
            summed += row(values, i, c)
        add_to_row(totals, part, c, summed)


@Kernel
def _backward(
    bounds: Array, x: Array, weight: Array, relu: bool, out: Array, grad: Array, kept: Array, zeros: Array,
    grad_x: Array, grad_weight: Array, grad_bias: Array,
) -> None:  # fmt: skip
    d_in, d_out = x.shape[1], grad.shape[1]
    for part in prange(len(bounds) - 1):
        own = rows_from(grad_weight, np.int64(part) * d_out)
        for i in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            rows, after, by_out, first = (
                min(BLOCK_ROWS, bounds[part + 1] - i),
                i + BLOCK_ROWS,
                grad,
                np.int64(i),
            )
            if relu:
                by_out, first = kept, np.int64(part) * BLOCK_ROWS
                through_relu(grad, out, i, rows, kept, first)
            block, ahead = rows_from(by_out, first), (rows_from(x, after), rows_from(grad, after))
            add_transposed(block, rows_from(x, i), own, (d_out, rows, d_in), ahead)
            if len(grad_x):
                sizes, ahead = (rows, d_out, d_in), (rows_from(grad_x, after), rows_from(out, after))
                multiply(
                    block,
                    rows_from(weight, 0),
                    every_row(zeros),
                    rows_from(grad_x, i),
                    sizes,
                    NO_FLOOR,
                    ahead,
                )
            add_rows(by_out, first, rows, grad_bias, part)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        rows, d_out = x.shape[0], weight.shape[0]
        out, floor = new_matrix(rows, d_out), np.float32(0) if relu else NO_FLOOR
        start = (
            np.zeros((1, d_out), np.float32)
            if bias is None
            else values_of(bias.contiguous()).reshape(-1, d_out)
        )
        ctx.bias_by_row = bias is not None and bias.dim() == 2
        _forward(even_bounds(rows), x, aligned_rows(values_of(weight).T), start, floor, out)
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, out), by_out = ctx.saved_tensors, values_of(grad.contiguous())
        (rows, d_out), d_in, (for_x, _, for_bias, _) = by_out.shape, x.shape[1], ctx.needs_input_grad
        parts = len(bounds := even_bounds(rows)) - 1
        grad_x = new_matrix(rows if for_x else 0, d_in)
        grad_weight, grad_bias = aligned_zeros(parts * d_out, d_in), np.zeros((parts, d_out), np.float32)
        kept, zeros = np.empty((parts * BLOCK_ROWS, d_out), np.float32), np.zeros(d_in, np.float32)
        inputs = x, aligned_rows(values_of(weight)), out is not None, by_out if out is None else out, by_out
        _backward(bounds, *inputs, kept, zeros, grad_x, grad_weight, grad_bias)
        by_weight = torch.from_numpy(summed_copies(grad_weight, d_out, d_in))
        by_bias = torch.from_numpy(summed_copies(grad_bias, 1, d_out)[0]) if for_bias else None
        return grad_x if for_x else None, by_weight, grad if ctx.bias_by_row else by_bias, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    weights = weight.numel()
    suits = (
        HAS_WIDE_REGISTERS
        and x.dim() == 2
        and x.shape[0] * weights >= _LEAST_WORK
        and weights <= _MOST_WEIGHTS
    )
    # What does not fit is left to torch, to refuse in its own words.
    suits = suits and weight.shape[1:] == x.shape[1:] and weight.dtype == x.dtype and weight.is_cpu
    if suits and bias is not None:
        by_row = bias.shape == (x.shape[0], weight.shape[0]) and not relu
        suits = bias.dtype == x.dtype and (by_row or bias.shape == weight.shape[:1])
    if suits:
        return _Linear.apply(x.contiguous(), weight, bias, relu)
    return reference.linear(x, weight, bias, relu)
