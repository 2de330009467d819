"""GAT's attention weights in one pass over each neighbourhood, with a head in each lane."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, node_bounds, whole_graph_bounds
from gnnkit.ops.cpu.simd.lanes import LANES, at, exp, fma, splat, where
from gnnkit.ops.cpu.simd.rows import add_to_row, row, set_row
from gnnkit.ops.cpu.sums import propagate
from gnnkit.ops.derivatives import first_order


@Kernel
def _forward(
    bounds: Array, in_ptr: Array, src: Array, at_src: Array, at_dst: Array, slope: float, weights: Array
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, at_src.shape[1], LANES):
                own, high, summed = row(at_dst, i, c), splat(-np.inf), splat(0)
                for k in range(first, last):
                    score = row(at_src, at(src, k), c) + own
                    score = where(score > 0, score, score * slope)
                    high = where(score > high, score, high)
                for k in range(first, last):
                    score = row(at_src, at(src, k), c) + own
                    weight = exp(where(score > 0, score, score * slope) - high)
                    set_row(weights, k, c, weight)
                    summed += weight
                share = 1 / summed
                # Backwards, so that no vector is loaded across a row that has just been stored.
                for k in range(last - 1, first - 1, -1):
                    set_row(weights, k, c, row(weights, k, c) * share)


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, at_src: Array, at_dst: Array, slope: float, weights: Array,
    grad: Array, grad_src: Array, grad_dst: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, at_src.shape[1], LANES):
                own, expected, by_own = row(at_dst, i, c), splat(0), splat(0)
                for k in range(first, last):
                    expected = fma(row(weights, k, c), row(grad, k, c), expected)
                for k in range(first, last):
                    j, by_score = at(src, k), row(weights, k, c) * (row(grad, k, c) - expected)
                    by_score = where(row(at_src, j, c) + own > 0, by_score, by_score * slope)
                    add_to_row(grad_src, j, c, by_score)
                    by_own += by_score
                set_row(grad_dst, i, c, by_own)


class _Weights(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, at_src: Tensor, at_dst: Tensor, slope: float) -> Tensor:
        ctx.g, ctx.slope = g, np.float32(slope)
        weights = at_src.new_empty(g.num_edges, at_src.shape[1])
        _forward(node_bounds(g), g.in_ptr, g.src, at_src, at_dst, ctx.slope, weights)
        ctx.save_for_backward(at_src, at_dst, weights)
        return weights

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, (at_src, at_dst, weights) = ctx.g, ctx.saved_tensors
        # Rows a whole vector apart, so that adding to one does not wait for the store to its neighbour.
        heads = at_src.shape[1]
        grad_src, grad_dst = (
            at_src.new_zeros(g.num_nodes, -(-heads // LANES) * LANES),
            torch.empty_like(at_dst),
        )
        inputs = g.in_ptr, g.src, at_src, at_dst, ctx.slope, weights
        _backward(whole_graph_bounds(g), *inputs, grad.contiguous(), grad_src, grad_dst)
        return None, grad_src[:, :heads], grad_dst, None


def attend(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, slope: float) -> Tensor:
    return propagate(g, h, _Weights.apply(g, at_src.contiguous(), at_dst.contiguous(), slope), None, None)
