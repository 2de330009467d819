"""Mean, max, min, std and sum of a node's messages in one pass, with no edges x width array.

Backward works the messages out again rather than keep them.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.cpu.launch import Array, Kernel, helper, node_bounds, packed, whole_graph_bounds
from gnnkit.ops.cpu.maxima import maximum
from gnnkit.ops.cpu.messages import FUSED, add_to, can_fuse, edge_grads, joined, spread_back, statistics
from gnnkit.ops.cpu.simd.lanes import LANES, at, fma, load, splat, store
from gnnkit.ops.cpu.simd.rows import plus_row
from gnnkit.ops.derivatives import first_order

# For each of FUSED, its place among the requested reductions, or -1.
Slots = tuple[int, int, int, int, int]


@helper
def _put(out: Array, i: int, slot: int, c: int, values: Any) -> None:
    if slot >= 0:
        store(out, (i * out.shape[1] + slot) * out.shape[2] + c, out.shape[2] - c, values)


@helper
def _get(values: Array, i: int, slot: int, c: int) -> Any:
    if slot < 0:
        return splat(0)
    return load(values, (i * values.shape[1] + slot) * values.shape[2] + c, values.shape[2] - c)


@Kernel
def _forward(
    bounds: Array, in_ptr: Array, src: Array, at_src: Any, at_dst: Any, at_edge: Any, edge_rows: Any,
    slots: Slots, out: Array,
) -> None:  # fmt: skip
    width = out.shape[2]
    mean_slot, max_slot, min_slot, std_slot, sum_slot = slots
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, width, LANES):
                mean, high, low, std, summed = statistics(
                    src, at_src, at_edge, edge_rows, first, last, c, width - c, width
                )
                own = plus_row(splat(0), at_dst, i, c) if last > first else splat(0)
                _put(out, i, mean_slot, c, mean + own)
                _put(out, i, max_slot, c, high + own)
                _put(out, i, min_slot, c, low + own)
                _put(out, i, std_slot, c, std)
                _put(out, i, sum_slot, c, fma(own, last - first, summed))


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, at_src: Any, at_edge: Any, edge_rows: Any, slots: Slots,
    grad: Array, grad_src: Any, grad_dst: Any, grad_edges: Any, edge_stride: int,
) -> None:  # fmt: skip
    width = grad.shape[2]
    mean_slot, max_slot, min_slot, std_slot, sum_slot = slots
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, width if last > first else 0, LANES):
                by_mean, by_sum = _get(grad, i, mean_slot, c), _get(grad, i, sum_slot, c)
                by_max, by_min = _get(grad, i, max_slot, c), _get(grad, i, min_slot, c)
                add_to(
                    grad_dst, i * width + c, width - c, fma(by_sum, last - first, by_mean + by_max + by_min)
                )
                spread_back(
                    src, at_src, at_edge, edge_rows, first, last, c, width - c, width,
                    statistics(src, at_src, at_edge, edge_rows, first, last, c, width - c, width),
                    (by_mean, by_max, by_min, _get(grad, i, std_slot, c), by_sum),
                    grad_src, grad_edges, np.int64(part) * edge_stride,
                )  # fmt: skip


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, g: Graph, slots: Slots, at_src: Any, at_dst: Any, at_edge: Any, rows: Any
    ) -> Tensor:
        like = at_edge if at_src is None else at_src
        out = like.new_empty(g.num_nodes, max(slots) + 1, like.shape[1])
        _forward(node_bounds(g), g.in_ptr, g.src, at_src, at_dst, at_edge, rows, slots, out)
        ctx.g, ctx.slots = g, slots
        ctx.save_for_backward(at_src, at_edge, rows)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, bounds, (at_src, at_edge, rows) = ctx.g, whole_graph_bounds(ctx.g), ctx.saved_tensors
        for_src, for_dst, for_edge = ctx.needs_input_grad[2:5]
        grad_src, grad_dst = (
            grad.new_zeros(grad[:, 0].shape) if each else None for each in (for_src, for_dst)
        )
        grad_edges, edge_stride = edge_grads(at_edge if for_edge else None, rows, len(bounds) - 1)
        grads = grad.contiguous(), grad_src, grad_dst, grad_edges
        _backward(bounds, g.in_ptr, g.src, at_src, at_edge, rows, ctx.slots, *grads, edge_stride)
        return None, None, grad_src, grad_dst, None if grad_edges is None else joined(grad_edges), None


def aggregate(
    g: Graph,
    reductions: tuple[str, ...],
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor:
    if not can_fuse(reductions, (at_src, at_dst), at_edge, edge_rows):
        return reference.aggregate(g, reductions, at_src, at_dst, at_edge, edge_rows)
    if reductions == ("max",) and at_src is not None and at_dst is None and at_edge is None:
        return maximum(g, at_src).unsqueeze(1)
    slots = tuple(reductions.index(name) if name in reductions else -1 for name in FUSED)
    return _Aggregate.apply(g, slots, *map(packed, (at_src, at_dst, at_edge, edge_rows)))
