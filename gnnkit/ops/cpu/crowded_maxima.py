"""`max_of_rectified` on the CPU, for graphs whose nodes have many edges.

States are cut into strips one vector wide, so that a strip of all nodes stays in the cache. Forward notes
each maximum's source, so backward walks a node's edges again only where sources tie.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds, node_bounds
from gnnkit.ops.cpu.simd.lanes import LANES, at, largest, load, splat, store, where
from gnnkit.ops.derivatives import first_order

_TIED = np.float32(-1)
_LEAST_MEAN_DEGREE = 16  # below it, walking the edges again costs less than noting the winners
_MOST_NODES = 1 << 24  # which float32 can number


@Kernel
def _forward(bounds: Array, in_ptr: Array, src: Array, h: Array, highs: Array, winners: Array) -> None:
    for part in prange(len(bounds) - 1):
        for strip in range(len(h)):
            start = strip * h.shape[1] * LANES
            for i in range(bounds[part], bounds[part + 1]):
                high, winner = splat(0), splat(_TIED)
                if len(winners):
                    for k in range(at(in_ptr, i), at(in_ptr, i + 1)):
                        j = at(src, k)
                        message = load(h, start + j * LANES, LANES)
                        winner = where(message < high, winner, where(message == high, splat(_TIED), splat(j)))
                        high = where(message > high, message, high)
                    store(winners, start + i * LANES, LANES, winner)
                else:
                    for k in range(at(in_ptr, i), at(in_ptr, i + 1)):
                        message = load(h, start + at(src, k) * LANES, LANES)
                        high = where(message > high, message, high)
                store(highs, start + i * LANES, LANES, high)


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, h: Array, highs: Array, winners: Array, grad: Array,
    grad_h: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        for strip in range(bounds[part], bounds[part + 1]):
            start = strip * h.shape[1] * LANES
            for i in range(h.shape[1]):
                own = start + i * LANES
                high, winner = load(highs, own, LANES), load(winners, own, LANES)
                if largest(where(winner < 0, high, splat(0))) == 0:
                    for c in range(LANES):
                        if highs[strip, i, c] > 0:
                            grad_h[strip, np.int64(winners[strip, i, c]), c] += grad[strip, i, c]
                    continue
                first, last, ties = at(in_ptr, i), at(in_ptr, i + 1), splat(0)
                for k in range(first, last):
                    ties = where(load(h, start + at(src, k) * LANES, LANES) == high, ties + 1, ties)
                share = where(high > 0, load(grad, own, LANES) / ties, splat(0))
                for k in range(first, last):
                    place = start + at(src, k) * LANES
                    so_far = load(grad_h, place, LANES)
                    store(grad_h, place, LANES, where(load(h, place, LANES) == high, so_far + share, so_far))


def _strips(matrix: Tensor) -> Tensor:
    padded = functional.pad(matrix, (0, -matrix.shape[1] % LANES))
    return padded.unflatten(1, (-1, LANES)).transpose(0, 1).contiguous()


def _matrix(strips: Tensor, width: int) -> Tensor:
    *whole, last = strips.unbind()
    return torch.cat([*whole, last[:, : width - LANES * len(whole)]], dim=1)


class MaxOfRectified(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, for_backward: bool) -> Tensor:
        strips = _strips(h)
        highs, winners = torch.empty_like(strips), torch.empty_like(strips if for_backward else strips[:0])
        _forward(node_bounds(g), g.in_ptr, g.src, strips, highs, winners)
        ctx.g = g
        ctx.save_for_backward(strips, highs, winners)
        return _matrix(highs, h.shape[1])

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, (strips, highs, winners) = ctx.g, ctx.saved_tensors
        grad_h = torch.zeros_like(strips)
        _backward(even_bounds(len(strips)), g.in_ptr, g.src, strips, highs, winners, _strips(grad), grad_h)
        return None, _matrix(grad_h, grad.shape[1]), None


def max_of_rectified(g: Graph, h: Tensor) -> Tensor | None:
    """None where the general maximum is faster, or has a NaN to pass on."""
    crowded = h.dim() == 2 and h.numel() and g.num_edges >= _LEAST_MEAN_DEGREE * g.num_nodes
    if not crowded or g.num_nodes > _MOST_NODES or h.detach().sum().isnan():
        return None
    return MaxOfRectified.apply(g, h, h.requires_grad and torch.is_grad_enabled())
