"""Size norm, batch norm, activation and residual as two passes over the array, forward and backward."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from gnnkit.core.spec import Activation
from gnnkit.ops import reference
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, packed, values_of
from gnnkit.ops.cpu.simd.columns import (
    SHORT_BLOCK,
    SLOPES,
    activated,
    add_grads,
    add_moments,
    batch_rows,
    describe_columns,
    empty_sums,
    input_grad,
    parameter_grads,
)
from gnnkit.ops.cpu.simd.lanes import LANES
from gnnkit.ops.cpu.simd.rows import fetch_row, plus_row, set_row
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import NormState, TailArguments

_AHEAD = 8


@Kernel
def _sum_moments(bounds: Array, x: Array, row_scale: Any, block: Array, sums: Array) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1], SHORT_BLOCK):
            add_moments(x, row_scale, i, min(i + SHORT_BLOCK, bounds[part + 1]), block, sums, part)


@Kernel
def apply_tail(
    bounds: Array, x: Array, row_scale: Any, columns: Array, slope: Any, residual: Any, out: Array
) -> None:
    """`out` may be `x`. The last rows come first, as the pass before this one left them in the cache."""
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part + 1] - 1, bounds[part] - 1, -1):
            for c in range(0, x.shape[1], LANES):
                fetch_row(x, i - _AHEAD, c)
                fetch_row(residual, i - _AHEAD, c)
                fetch_row(out, i - _AHEAD, c)
                set_row(out, i, c, plus_row(activated(x, row_scale, columns, slope, i, c), residual, i, c))


@Kernel
def _sum_grads(
    bounds: Array,
    x: Array,
    row_scale: Any,
    columns: Array,
    slope: Any,
    grad: Array,
    block: Array,
    sums: Array,
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1], SHORT_BLOCK):
            add_grads(
                x,
                row_scale,
                columns,
                slope,
                grad,
                i,
                min(i + SHORT_BLOCK, bounds[part + 1]),
                block,
                sums,
                part,
            )


@Kernel
def _input_grads(
    bounds: Array, x: Array, row_scale: Any, columns: Array, slope: Any, grad: Array, out: Array
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part + 1] - 1, bounds[part] - 1, -1):
            for c in range(0, x.shape[1], LANES):
                fetch_row(x, i - _AHEAD, c)
                fetch_row(grad, i - _AHEAD, c)
                fetch_row(out, i - _AHEAD, c)
                set_row(out, i, c, input_grad(x, row_scale, columns, slope, grad, i, c))


def summed_grads(x: Any, tail: tuple[Any, Array, Any], grad: Any) -> Array:
    """`tail` is the row scale, the columns and the slope."""
    bounds = even_bounds(x.shape[0])
    block, sums = empty_sums(len(bounds) - 1, x.shape[1])
    _sum_grads(bounds, x, *tail, grad, block, sums)
    return sums


class _Tail(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Any, bias: Any, residual: Any, row_scale: Any, state: Any, slope: Any
    ) -> Tensor:
        values, out = values_of(x), torch.empty_like(x)
        bounds, rows = even_bounds(len(values)), batch_rows(state, len(values))
        block, sums = empty_sums(len(bounds) - 1, values.shape[1])
        if rows:
            _sum_moments(bounds, values, row_scale, block, sums)
        columns = describe_columns(state, sums, rows)
        apply_tail(bounds, values, row_scale, columns, slope, residual, out)
        ctx.kept = bounds, rows, columns, slope, state is not None
        ctx.save_for_backward(x, row_scale)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, row_scale), (bounds, rows, columns, slope, normed) = ctx.saved_tensors, ctx.kept
        values, tail, by_out = values_of(x), (row_scale, columns, slope), values_of(grad.contiguous())
        grad_x, grad_weight, grad_bias = torch.empty_like(x), None, None
        if normed:
            grad_weight, grad_bias = parameter_grads(columns, summed_grads(values, tail, by_out), rows)
        _input_grads(bounds, values, *tail, by_out, grad_x)
        return grad_x, grad_weight, grad_bias, grad if ctx.needs_input_grad[3] else None, None, None, None


def can_fuse(tail: TailArguments) -> bool:
    """The kernels take no mask, only float32, and row scales as constants."""
    single = all(each is None or each.dtype == torch.float32 for each in (tail.row_scale, tail.residual))
    learned_scale = tail.row_scale is not None and tail.row_scale.requires_grad
    return tail.mask is None and tail.activation in SLOPES and single and not learned_scale


def batch_norm(
    x: Tensor,
    state: NormState | None,
    mask: Tensor | None,
    row_scale: Tensor | None,
    activation: Activation,
    residual: Tensor | None,
) -> Tensor:
    if not can_fuse(TailArguments(state, row_scale, "none", residual, mask)):
        return reference.batch_norm(x, state, mask, row_scale, activation, residual)
    if activation not in SLOPES:
        normed = batch_norm(x, state, None, row_scale, "none", None)
        return reference.batch_norm(normed, None, None, None, activation, residual)
    if state is None and row_scale is None and activation == "none":
        return x if residual is None else x + residual
    weight, bias = (None, None) if state is None else (state.weight, state.bias)
    slope = SLOPES[activation]
    return _Tail.apply(x.contiguous(), weight, bias, packed(residual), packed(row_scale), state, slope)
