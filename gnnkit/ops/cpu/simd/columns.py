"""What batch norm knows about each column, and how a kernel uses it on one vector.

Sums are taken over short blocks of rows and joined in float64, so long batches lose no precision.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.core.compiling import compiled
from gnnkit.core.spec import Activation
from gnnkit.ops.cpu.launch import Array, helper, values_of
from gnnkit.ops.cpu.simd.lanes import LANES, at, exp, fma, splat, where
from gnnkit.ops.cpu.simd.rows import fetch_row, row, set_row
from gnnkit.ops.reference import EPSILON, MOMENTUM, NormState

SHORT_BLOCK = 32

# An activation's slope below 0. ELU has none.
SLOPES: dict[Activation, np.float32 | None] = {
    "relu": np.float32(0),
    "leaky-relu": np.float32(0.01),
    "none": np.float32(1),
    "elu": None,
}

_MEAN, _GAIN, _BIAS, _INVERSE_STD, _PULL, _DRIFT = range(6)


@helper
def times(values: Any, row_scale: Any, i: int) -> Any:
    return values if row_scale is None else values * at(row_scale, i)


@helper
def _normed(x: Array, row_scale: Any, columns: Array, i: int, c: int) -> Any:
    """The centred input and the norm's output."""
    centred = times(row(x, i, c), row_scale, i) - row(columns, _MEAN, c)
    return centred, fma(centred, row(columns, _GAIN, c), row(columns, _BIAS, c))


@helper
def activated(x: Array, row_scale: Any, columns: Array, slope: Any, i: int, c: int) -> Any:
    _, z = _normed(x, row_scale, columns, i, c)
    if slope is None:
        return where(z > 0, z, exp(z) - 1)
    floor = splat(np.float32(-1 if slope == 0 else -np.inf))  # ReLU of minus infinity is 0, not 0 times it
    return where(z > 0, z, where(floor > z, floor, z) * slope)


@helper
def _before_activation(
    x: Array, row_scale: Any, columns: Array, slope: Any, grad: Array, i: int, c: int
) -> Any:
    """The centred input, and the gradient at the norm's output."""
    (centred, z), by_out = _normed(x, row_scale, columns, i, c), row(grad, i, c)
    return centred, where(z > 0, by_out, by_out * exp(z) if slope is None else by_out * slope)


@helper
def input_grad(x: Array, row_scale: Any, columns: Array, slope: Any, grad: Array, i: int, c: int) -> Any:
    centred, by_z = _before_activation(x, row_scale, columns, slope, grad, i, c)
    pull, drift = row(columns, _PULL, c), row(columns, _DRIFT, c)
    # Without the batch's statistics nothing pulls, and an infinite input must not make that a NaN.
    by_x = by_z - where(pull == 0, drift, fma(centred, pull, drift))
    return times(by_x * row(columns, _GAIN, c), row_scale, i)


def empty_sums(parts: int, width: int) -> tuple[Array, Array]:
    """For each thread, two sums of each column: over one block, and over all."""
    return np.empty((2 * parts, width), np.float32), np.zeros((2 * parts, width))


@helper
def add_moments(
    x: Array, row_scale: Any, start: int, stop: int, block: Array, sums: Array, part: int
) -> None:
    """Sum the values of some rows, and their squares."""
    first, second = 2 * np.int64(part), 2 * np.int64(part) + 1
    for c in range(0, x.shape[1], LANES):
        summed = spread = splat(0)
        for i in range(start, stop):
            fetch_row(x, i + SHORT_BLOCK, c)
            summed += times(row(x, i, c), row_scale, i)
        mean = summed / (stop - start)
        for i in range(start, stop):
            deviation = times(row(x, i, c), row_scale, i) - mean
            spread = fma(deviation, deviation, spread)
        set_row(block, first, c, mean)
        set_row(block, second, c, spread)
    for c in range(x.shape[1]):
        wide = np.float64(block[first, c])
        sums[first, c] += (stop - start) * wide
        sums[second, c] += block[second, c] + (stop - start) * wide * wide


@helper
def add_grads(
    x: Array, row_scale: Any, columns: Array, slope: Any, grad: Array, start: int, stop: int, block: Array,
    sums: Array, part: int,
) -> None:  # fmt: skip
    """Sum the gradients at the norm's output over some rows, and their products with the centred input."""
    first, second = 2 * np.int64(part), 2 * np.int64(part) + 1
    for c in range(0, x.shape[1], LANES):
        summed = dot = splat(0)
        for i in range(start, stop):
            fetch_row(x, i + SHORT_BLOCK, c)
            fetch_row(grad, i + SHORT_BLOCK, c)
            centred, by_z = _before_activation(x, row_scale, columns, slope, grad, i, c)
            summed, dot = summed + by_z, fma(by_z, centred, dot)
        set_row(block, first, c, summed)
        set_row(block, second, c, dot)
    for c in range(x.shape[1]):
        sums[first, c] += block[first, c]
        sums[second, c] += block[second, c]


@helper
def _over_threads(sums: Array, c: int) -> tuple[float, float]:
    first = second = 0.0
    for k in range(0, len(sums), 2):
        first, second = first + sums[k, c], second + sums[k + 1, c]
    return first, second


@compiled(error_model="numpy")
def _describe(
    sums: Array,
    rows: int,
    weight: Array,
    bias: Array,
    running_mean: Array,
    running_var: Array,
    columns: Array,
) -> None:
    """With no rows, by the running statistics."""
    for c in range(len(weight)):
        mean, variance = np.float64(running_mean[c]), np.float64(running_var[c])
        if rows:
            summed, squares = _over_threads(sums, c)
            spread = squares - summed * summed / rows
            mean, variance = np.float64(summed / rows), np.float64(0.0 if spread < 0 else spread) / rows
            running_mean[c] += MOMENTUM * (mean - running_mean[c])
            running_var[c] += MOMENTUM * (variance * rows / (rows - 1) - running_var[c])
        inverse_std = 1 / np.sqrt(variance + EPSILON)
        columns[_MEAN, c], columns[_INVERSE_STD, c] = mean, inverse_std
        columns[_GAIN, c], columns[_BIAS, c] = inverse_std * weight[c], bias[c]


def batch_rows(state: NormState | None, rows: int) -> int:
    """How many rows the statistics are taken over: none, where the running ones serve."""
    return rows if state is not None and state.training and rows > 1 else 0


def describe_columns(state: NormState | None, sums: Array, rows: int) -> Array:
    """From the sums of `add_moments` over `batch_rows`, which also move the running statistics."""
    columns = np.zeros((6, sums.shape[1]), np.float32)
    if state is None:
        columns[_GAIN] = 1
    else:
        _describe(sums, rows, *map(values_of, state[:4]), columns)
    return columns


@compiled(error_model="numpy")
def _conclude(sums: Array, rows: int, columns: Array, grad_weight: Array, grad_bias: Array) -> None:
    for c in range(len(grad_weight)):
        (summed, dot), inverse_std = _over_threads(sums, c), np.float64(columns[_INVERSE_STD, c])
        grad_weight[c], grad_bias[c] = dot * inverse_std, summed
        if rows:
            columns[_PULL, c], columns[_DRIFT, c] = dot * inverse_std**2 / rows, summed / rows


def parameter_grads(columns: Array, sums: Array, rows: int) -> tuple[Tensor, Tensor]:
    """The weight's and the bias's, from the sums of `add_grads`. It readies `columns` for `input_grad`."""
    grad_weight, grad_bias = np.empty(sums.shape[1], np.float32), np.empty(sums.shape[1], np.float32)
    _conclude(sums, rows, columns, grad_weight, grad_bias)
    return torch.from_numpy(grad_weight), torch.from_numpy(grad_bias)
