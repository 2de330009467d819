"""The maximum over each neighbourhood, for when no other reduction is wanted."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, node_bounds, whole_graph_bounds
from gnnkit.ops.cpu.simd.lanes import LANES, at, splat, where
from gnnkit.ops.cpu.simd.rows import fetch_row, row, set_row
from gnnkit.ops.derivatives import first_order

_AHEAD = 64


@Kernel
def _forward(bounds: Array, in_ptr: Array, src: Array, h: Array, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, h.shape[1], LANES):
                fetch_row(h, i + _AHEAD, c)
                fetch_row(out, i + _AHEAD, c)
                high = row(h, at(src, first), c) if first < last else splat(0)
                for k in range(first + 1, last):
                    message = row(h, at(src, k), c)
                    # Comparisons pass over a NaN, which must show instead.
                    high = where(message == message, where(message > high, message, high), message)
                set_row(out, i, c, high)


@Kernel
def _backward(bounds: Array, in_ptr: Array, src: Array, h: Array, grad: Array, grad_h: Array) -> None:
    """It finds the maximum again, since the caller may have changed the result in place."""
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, h.shape[1], LANES):
                fetch_row(h, i + _AHEAD, c)
                fetch_row(grad, i + _AHEAD, c)
                fetch_row(grad_h, i + _AHEAD, c)
                high, ties = splat(-np.inf), splat(0)
                for k in range(first, last):
                    message = row(h, at(src, k), c)
                    ties = where(message > high, splat(1), where(message == high, ties + 1, ties))
                    high = where(message > high, message, high)
                share = row(grad, i, c) / ties
                for k in range(first, last):
                    j = at(src, k)
                    so_far = row(grad_h, j, c)
                    set_row(grad_h, j, c, where(row(h, j, c) == high, so_far + share, so_far))


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor) -> Tensor:
        ctx.g, out = g, torch.empty_like(h)
        _forward(node_bounds(g), g.in_ptr, g.src, h, out)
        ctx.save_for_backward(h)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        g, (h,) = ctx.g, ctx.saved_tensors
        grad_h = torch.zeros_like(h)
        _backward(whole_graph_bounds(g), g.in_ptr, g.src, h, grad.contiguous(), grad_h)
        return None, grad_h


def maximum(g: Graph, h: Tensor) -> Tensor:
    return _Maximum.apply(g, h.contiguous())
