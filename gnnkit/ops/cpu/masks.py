"""Dropout and a residual in one pass, with a mask that is never stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.ops import reference
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, packed, values_of
from gnnkit.ops.cpu.simd.lanes import LANES, load, store
from gnnkit.ops.cpu.simd.randomness import dropout_factors, new_key
from gnnkit.ops.derivatives import first_order


@Kernel
def _drop(bounds: Array, x: Array, key: int, rate: np.float32, residual: Any, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        stop = bounds[part + 1]
        for place in range(bounds[part], stop, LANES):
            count = min(stop - place, LANES)
            values = load(x, place, count) * dropout_factors(key, place, rate)
            store(out, place, count, values if residual is None else values + load(residual, place, count))


def dropped(x: Tensor, key: int, rate: float, residual: Tensor | None, out: Tensor) -> Tensor:
    """All three are contiguous, and `out` may be `x`."""
    flat = [None if each is None else values_of(each).reshape(-1) for each in (x, residual, out)]
    _drop(even_bounds(x.numel()), flat[0], key, np.float32(rate), *flat[1:])
    return out


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, residual: Tensor | None) -> Tensor:
        ctx.key, ctx.rate = new_key(), rate
        return dropped(x, ctx.key, rate, residual, torch.empty_like(x))

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous()
        return (
            dropped(grad, ctx.key, ctx.rate, None, torch.empty_like(grad)),
            None,
            grad if ctx.needs_input_grad[2] else None,
        )


def dropout(x: Tensor, rate: float, residual: Tensor | None) -> Tensor:
    if residual is not None and (residual.shape, residual.dtype) != (x.shape, x.dtype):
        return reference.dropout(x, rate, residual)
    return _Dropout.apply(x.contiguous(), rate, packed(residual))
