"""Size norm, batch norm, activation and residual as two passes over the array, forward and backward.

Sums are taken over blocks of rows and joined in float64, so long batches lose no precision.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnkit.core.spec import Activation
from gnnkit.ops import reference
from gnnkit.ops.cpu.lanes import LANES, at, fma, splat, where
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, helper, packed
from gnnkit.ops.cpu.rows import plus_row, row, set_row
from gnnkit.ops.reference import EPSILON, MOMENTUM, NormState

_BLOCK = 32
_SLOPES = {"relu": 0.0, "leaky-relu": 0.01, "none": 1.0}

# The rows of `columns`, which holds what the kernels need to know about each column.
_MEAN, _GAIN, _BIAS, _PULL, _DRIFT = range(5)


@helper
def _scaled(x: Array, row_scale: Any, i: int, c: int) -> Any:
    return _times(row(x, i, c), row_scale, i)


@helper
def _times(values: Any, row_scale: Any, i: int) -> Any:
    return values if row_scale is None else values * at(row_scale, i)


@Kernel
def _block_moments(bounds: Array, x: Array, row_scale: Any, means: Array, squares: Array) -> None:
    for part in prange(len(bounds) - 1):
        for block in range(bounds[part], bounds[part + 1]):
            start, stop = block * _BLOCK, min((block + 1) * _BLOCK, len(x))
            for c in range(0, x.shape[1], LANES):
                summed = spread = splat(0)
                for i in range(start, stop):
                    summed += _scaled(x, row_scale, i, c)
                mean = summed / (stop - start)
                for i in range(start, stop):
                    deviation = _scaled(x, row_scale, i, c) - mean
                    spread = fma(deviation, deviation, spread)
                set_row(means, block, c, mean)
                set_row(squares, block, c, spread)


@helper
def _join_blocks(means: Array, squares: Array, rows: int, mean: Array, spread: Array) -> None:
    for block in range(len(means)):
        size = min(_BLOCK, rows - block * _BLOCK)
        for c in range(len(mean)):
            mean[c] += means[block, c] * (size / rows)
    for block in range(len(means)):
        size = min(_BLOCK, rows - block * _BLOCK)
        for c in range(len(mean)):
            spread[c] += squares[block, c] + size * (means[block, c] - mean[c]) ** 2


@Kernel
def _apply(
    bounds: Array, x: Array, row_scale: Any, columns: Array, slope: float, residual: Any, out: Array
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            for c in range(0, x.shape[1], LANES):
                centred = _scaled(x, row_scale, i, c) - row(columns, _MEAN, c)
                z = fma(centred, row(columns, _GAIN, c), row(columns, _BIAS, c))
                set_row(out, i, c, plus_row(where(z > 0, z, z * slope), residual, i, c))


@helper
def _before_activation(
    x: Array, row_scale: Any, columns: Array, slope: float, grad: Array, i: int, c: int
) -> Any:
    """The centred input, and the gradient at the output of the norm."""
    centred = _scaled(x, row_scale, i, c) - row(columns, _MEAN, c)
    z, by_out = fma(centred, row(columns, _GAIN, c), row(columns, _BIAS, c)), row(grad, i, c)
    return centred, where(z > 0, by_out, by_out * slope)


@Kernel
def _block_grads(
    bounds: Array,
    x: Array,
    row_scale: Any,
    columns: Array,
    slope: float,
    grad: Array,
    sums: Array,
    dots: Array,
) -> None:
    for part in prange(len(bounds) - 1):
        for block in range(bounds[part], bounds[part + 1]):
            for c in range(0, x.shape[1], LANES):
                summed = dot = splat(0)
                for i in range(block * _BLOCK, min((block + 1) * _BLOCK, len(x))):
                    centred, by_z = _before_activation(x, row_scale, columns, slope, grad, i, c)
                    summed, dot = summed + by_z, fma(by_z, centred, dot)
                set_row(sums, block, c, summed)
                set_row(dots, block, c, dot)


@Kernel
def _input_grads(
    bounds: Array, x: Array, row_scale: Any, columns: Array, slope: float, grad: Array, out: Array
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            for c in range(0, x.shape[1], LANES):
                centred, by_z = _before_activation(x, row_scale, columns, slope, grad, i, c)
                by_x = by_z - fma(centred, row(columns, _PULL, c), row(columns, _DRIFT, c))
                set_row(out, i, c, _times(by_x * row(columns, _GAIN, c), row_scale, i))


def _block_pair(x: Tensor) -> tuple[Array, Array]:
    blocks = -(-len(x) // _BLOCK)
    return even_bounds(blocks), np.empty((2, blocks, x.shape[1]), np.float32)


def _batch_statistics(x: Tensor, row_scale: Tensor | None, state: NormState) -> tuple[Array, Array]:
    """The batch's mean and variance, which also move the running ones."""
    bounds, (means, squares) = _block_pair(x)
    _block_moments(bounds, x, row_scale, means, squares)
    mean, spread = np.zeros((2, x.shape[1]))
    _join_blocks(means, squares, len(x), mean, spread)
    for running, value in ((state.running_mean, mean), (state.running_var, spread / (len(x) - 1))):
        running.numpy()[:] += MOMENTUM * (value - running.numpy())
    return mean, spread / len(x)


class _Tail(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Any, bias: Any, residual: Any, row_scale: Any, state: Any, slope: float
    ) -> Tensor:
        ctx.slope, ctx.columns = np.float32(slope), np.zeros((5, x.shape[1]), np.float32)
        ctx.columns[_GAIN], ctx.normed = 1, state is not None
        if state is not None:
            ctx.from_batch = state.training and len(x) > 1
            running = state.running_mean.numpy(), state.running_var.numpy()
            mean, variance = _batch_statistics(x, row_scale, state) if ctx.from_batch else running
            ctx.inverse_std = 1 / np.sqrt(variance + EPSILON)
            ctx.columns[: _BIAS + 1] = mean, ctx.inverse_std * weight.detach().numpy(), bias.detach().numpy()
        ctx.save_for_backward(x, row_scale)
        out = torch.empty_like(x)
        _apply(even_bounds(len(x)), x, row_scale, ctx.columns, ctx.slope, residual, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, row_scale), grad = ctx.saved_tensors, grad.contiguous()
        grad_weight = grad_bias = None
        if ctx.normed:
            bounds, partial = _block_pair(x)
            _block_grads(bounds, x, row_scale, ctx.columns, ctx.slope, grad, *partial)
            summed, dot = partial.sum(1, dtype=np.float64)
            grad_weight, grad_bias = (torch.from_numpy(v).float() for v in (dot * ctx.inverse_std, summed))
            if ctx.from_batch:
                ctx.columns[_PULL], ctx.columns[_DRIFT] = dot * ctx.inverse_std**2 / len(x), summed / len(x)
        grad_x = torch.empty_like(x)
        _input_grads(even_bounds(len(x)), x, row_scale, ctx.columns, ctx.slope, grad, grad_x)
        return grad_x, grad_weight, grad_bias, grad if ctx.needs_input_grad[3] else None, None, None, None


def batch_norm(
    x: Tensor,
    state: NormState | None,
    mask: Tensor | None,
    row_scale: Tensor | None,
    activation: Activation,
    residual: Tensor | None,
) -> Tensor:
    odd_scale = row_scale is not None and (row_scale.requires_grad or row_scale.dtype != x.dtype)
    if mask is not None or odd_scale or (residual is not None and residual.dtype != x.dtype):
        return reference.batch_norm(x, state, mask, row_scale, activation, residual)
    if activation not in _SLOPES:
        normed = batch_norm(x, state, None, row_scale, "none", None)
        return reference.batch_norm(normed, None, None, None, activation, residual)
    if state is None and row_scale is None and activation == "none":
        return x if residual is None else x + residual
    weight, bias = (None, None) if state is None else (state.weight, state.bias)
    slope = _SLOPES[activation]
    return _Tail.apply(x.contiguous(), weight, bias, packed(residual), packed(row_scale), state, slope)
