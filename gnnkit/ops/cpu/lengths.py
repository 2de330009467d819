"""Rows scaled to length 1 and rectified, in one pass each way."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, helper
from gnnkit.ops.cpu.simd.lanes import LANES, fma, splat, total, where
from gnnkit.ops.cpu.simd.rows import fetch_row, row, set_row
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import LEAST_LENGTH

_AHEAD = 8


@helper
def _length(x: Array, i: int) -> np.float32:
    squares = splat(0)
    for c in range(0, x.shape[1], LANES):
        fetch_row(x, i + _AHEAD, c)
        squares = fma(row(x, i, c), row(x, i, c), squares)
    return np.sqrt(total(squares))


@helper
def _inverse(length: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(LEAST_LENGTH) if length < LEAST_LENGTH else length)


@Kernel
def _forward(bounds: Array, x: Array, relu: bool, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            scale = _inverse(_length(x, i))
            for c in range(0, x.shape[1], LANES):
                fetch_row(out, i + _AHEAD, c)
                unit = row(x, i, c) * scale
                set_row(out, i, c, where(unit < 0, 0, unit) if relu else unit)


@helper
def _by_unit(x: Array, relu: bool, grad: Array, i: int, c: int) -> Any:
    return where(row(x, i, c) > 0, row(grad, i, c), 0) if relu else row(grad, i, c)


@Kernel
def _backward(bounds: Array, x: Array, relu: bool, grad: Array, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            length, along = _length(x, i), splat(0)
            scale = _inverse(length)
            for c in range(0, x.shape[1], LANES):
                fetch_row(grad, i + _AHEAD, c)
                along = fma(_by_unit(x, relu, grad, i, c), row(x, i, c), along)
            pull = np.float32(0) if length < LEAST_LENGTH else total(along) * scale * scale
            for c in range(0, x.shape[1], LANES):
                fetch_row(out, i + _AHEAD, c)
                set_row(out, i, c, (_by_unit(x, relu, grad, i, c) - row(x, i, c) * pull) * scale)


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, relu: bool) -> Tensor:
        ctx.relu, out = relu, torch.empty_like(x)
        ctx.save_for_backward(x)
        _forward(even_bounds(len(x)), x, relu, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        grad_x = torch.empty_like(x)
        _backward(even_bounds(len(x)), x, ctx.relu, grad.contiguous(), grad_x)
        return grad_x, None


def unit_rows(x: Tensor, relu: bool) -> Tensor:
    return _UnitRows.apply(x.contiguous(), relu)
