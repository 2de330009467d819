"""Size norm, masked batch norm, activation and residual as two passes over the array, in each direction."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnkit.core.spec import Activation
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import NormState
from gnnkit.ops.triton.activations import FUSED, activate, before_activation
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.statistics import ROWS, WARPS, column_statistics, next_blocks, real_rows, scaled
from gnnkit.ops.triton.tiles import COLUMNS, load_rows, own_block, store_row, store_rows, sum_live


@triton.jit
def _by_column(values: tl.tensor, c: tl.tensor, width: tl.tensor) -> tl.tensor:
    return tl.load(values + c, c < width, other=0.0)[None, :]


@triton.jit
def _normalise(
    x: tl.tensor, row_scale: tl.tensor, means: tl.tensor, inverse_stds: tl.tensor, weight: tl.tensor,
    bias: tl.tensor, i: tl.tensor, real: tl.tensor, c: tl.tensor, width: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """The standardised input, which is 0 in the padding, and the input of the activation."""
    standard = scaled(load_rows(x, i, real, c, width), row_scale, i, real)
    z = standard
    if weight is not None:
        centred = tl.where(real[:, None], standard - _by_column(means, c, width), 0.0)
        standard = centred * _by_column(inverse_stds, c, width)
        z = standard * _by_column(weight, c, width) + _by_column(bias, c, width)
    return standard, z


@kernel(WARPS)
def _apply(
    x: tl.tensor, mask: tl.tensor, row_scale: tl.tensor, means: tl.tensor, inverse_stds: tl.tensor,
    weight: tl.tensor, bias: tl.tensor, residual: tl.tensor, out: tl.tensor,
    rows: tl.tensor, width: tl.tensor, ACTIVATION: tl.constexpr,
) -> None:  # fmt: skip
    i, c = own_block(0, ROWS), own_block(1, COLUMNS)
    real = real_rows(mask, i, rows)
    _standard, z = _normalise(x, row_scale, means, inverse_stds, weight, bias, i, real, c, width)
    result = activate(z, ACTIVATION)
    if residual is not None:
        result += load_rows(residual, i, i < rows, c, width)
    store_rows(out, i, i < rows, c, width, result)


@kernel(WARPS)
def _block_grads(
    x: tl.tensor, mask: tl.tensor, row_scale: tl.tensor, means: tl.tensor, inverse_stds: tl.tensor,
    weight: tl.tensor, bias: tl.tensor, grad: tl.tensor, sums: tl.tensor,
    rows: tl.tensor, width: tl.tensor, ACTIVATION: tl.constexpr,
) -> None:  # fmt: skip
    i, c = own_block(0, ROWS), own_block(1, COLUMNS)
    real = real_rows(mask, i, rows)
    standard, z = _normalise(x, row_scale, means, inverse_stds, weight, bias, i, real, c, width)
    by_z = before_activation(load_rows(grad, i, i < rows, c, width), z, ACTIVATION)
    first = 3 * tl.program_id(0).to(tl.int64)
    store_row(sums, first, c, width, sum_live(by_z * standard, real))
    # The padding is given the bias, but has no part in the mean.
    store_row(sums, first + 1, c, width, sum_live(by_z, i < rows))
    store_row(sums, first + 2, c, width, sum_live(by_z, real))


@kernel(WARPS)
def _join_grads(
    sums: tl.tensor, shares: tl.tensor, grad_weight: tl.tensor, grad_bias: tl.tensor,
    pulls: tl.tensor, drifts: tl.tensor, parts: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    c = own_block(0, COLUMNS)
    by_weight = tl.full([COLUMNS], 0.0, tl.float32)
    by_bias = tl.full([COLUMNS], 0.0, tl.float32)
    by_real = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, parts, ROWS):
        first, live = next_blocks(done, parts)
        by_weight += tl.sum(load_rows(sums, first, live, c, width), 0)
        by_bias += tl.sum(load_rows(sums, first + 1, live, c, width), 0)
        by_real += tl.sum(load_rows(sums, first + 2, live, c, width), 0)
    inside = c < width
    share = tl.load(shares + c, inside, other=0.0)
    tl.store(grad_weight + c, by_weight, inside)
    tl.store(grad_bias + c, by_bias, inside)
    # What reaches a row through the variance, for each unit of its deviation, and through the mean.
    tl.store(pulls + c, tl.where(share > 0, by_weight * share, 0.0), inside)
    tl.store(drifts + c, tl.where(share > 0, by_real * share, 0.0), inside)


@kernel(WARPS)
def _input_grads(
    x: tl.tensor, mask: tl.tensor, row_scale: tl.tensor, means: tl.tensor, inverse_stds: tl.tensor,
    weight: tl.tensor, bias: tl.tensor, grad: tl.tensor, pulls: tl.tensor, drifts: tl.tensor, out: tl.tensor,
    rows: tl.tensor, width: tl.tensor, ACTIVATION: tl.constexpr,
) -> None:  # fmt: skip
    i, c = own_block(0, ROWS), own_block(1, COLUMNS)
    real = real_rows(mask, i, rows)
    standard, z = _normalise(x, row_scale, means, inverse_stds, weight, bias, i, real, c, width)
    by_x = before_activation(load_rows(grad, i, real, c, width), z, ACTIVATION)
    if weight is not None:
        by_x -= standard * _by_column(pulls, c, width) + _by_column(drifts, c, width)
        by_x *= _by_column(weight, c, width) * _by_column(inverse_stds, c, width)
    store_rows(out, i, i < rows, c, width, tl.where(real[:, None], scaled(by_x, row_scale, i, real), 0.0))


class _Tail(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Any, bias: Any, residual: Any, mask: Any, row_scale: Any,
        state: NormState | None, activation: Activation,
    ) -> Tensor:  # fmt: skip
        rows, width = x.shape
        means = inverse_stds = shares = None
        if state is not None:
            means, inverse_stds, shares = column_statistics(x, state, mask, row_scale)
        inputs, out = (x, mask, row_scale, means, inverse_stds, weight, bias), x.new_empty(rows, width)
        ctx.grid, ctx.activation = (blocks(rows, ROWS), blocks(width, COLUMNS)), activation
        _apply(ctx.grid, *inputs, residual, out, rows, width, activation)
        ctx.save_for_backward(*inputs, shares)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (*inputs, shares), grad = ctx.saved_tensors, grad.contiguous()
        (rows, width), (parts, column_blocks) = grad.shape, ctx.grid
        grad_x = grad_weight = grad_bias = pulls = drifts = None
        if shares is not None:
            sums = grad.new_empty(parts, 3, width)
            grad_weight, grad_bias, pulls, drifts = (grad.new_empty(width) for _ in range(4))
            _block_grads(ctx.grid, *inputs, grad, sums, rows, width, ctx.activation)
            _join_grads((column_blocks,), sums, shares, grad_weight, grad_bias, pulls, drifts, parts, width)
        if ctx.needs_input_grad[0]:
            grad_x = grad.new_empty(rows, width)
            _input_grads(ctx.grid, *inputs, grad, pulls, drifts, grad_x, rows, width, ctx.activation)
        grad_residual = grad if ctx.needs_input_grad[3] else None
        return grad_x, grad_weight, grad_bias, grad_residual, None, None, None, None


def batch_norm(
    x: Tensor,
    state: NormState | None,
    mask: Tensor | None,
    row_scale: Tensor | None,
    activation: Activation,
    residual: Tensor | None,
) -> Tensor:
    weight, bias, *running = (None, None) if state is None else state[:4]
    # A kernel would move a packed copy of strided running statistics, and not the statistics themselves.
    in_place = all(each is not None and each.is_contiguous() for each in running)
    if not (all_float32(x, weight, bias, *running, row_scale, residual) and in_place and activation in FUSED):
        return reference.batch_norm(x, state, mask, row_scale, activation, residual)
    if row_scale is not None and row_scale.requires_grad:
        return batch_norm(x * row_scale[:, None], state, mask, None, activation, residual)
    if state is None and row_scale is None and activation == "none":
        return x if residual is None else x + residual
    mask = None if state is None else mask
    return _Tail.apply(x.contiguous(), weight, bias, residual, mask, row_scale, state, activation)
