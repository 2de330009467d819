"""Mean, max, min, std and sum of a node's messages in one pass, with no edges x width array.

Backward works the messages out again rather than keep them.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.cpu.lanes import LANES, at, fma, load, splat, sqrt, store, where
from gnnkit.ops.cpu.launch import Array, Kernel, helper, node_bounds, packed, whole_graph_bounds
from gnnkit.ops.reference import EPSILON

FUSED = ("mean", "max", "min", "std", "sum")

# For each of FUSED, its place among the requested reductions, or -1.
Slots = tuple[int, int, int, int, int]


@helper
def _edge_row(edge_rows: Any, k: int) -> int:
    return k if edge_rows is None else at(edge_rows, k)


@helper
def _message(src: Array, at_src: Any, at_edge: Any, edge_rows: Any, k: int, c: int, width: int) -> Any:
    message = splat(-0.0)  # the one value that LLVM may drop from a sum
    if at_src is not None:
        message += load(at_src, at(src, k) * width + c, width - c)
    if at_edge is not None:
        message += load(at_edge, _edge_row(edge_rows, k) * width + c, width - c)
    return message


@helper
def _read(array: Any, offset: int, count: int) -> Any:
    return splat(0) if array is None else load(array, offset, count)


@helper
def _add_to(array: Any, offset: int, count: int, values: Any) -> None:
    if array is not None:
        store(array, offset, count, load(array, offset, count) + values)


@helper
def _put(out: Array, i: int, slot: int, c: int, values: Any) -> None:
    if slot >= 0:
        store(out, (i * out.shape[1] + slot) * out.shape[2] + c, out.shape[2] - c, values)


@helper
def _get(values: Array, i: int, slot: int, c: int) -> Any:
    if slot < 0:
        return splat(0)
    return load(values, (i * values.shape[1] + slot) * values.shape[2] + c, values.shape[2] - c)


@helper
def _sum_and_range(
    src: Array, at_src: Any, at_edge: Any, edge_rows: Any, first: int, last: int, c: int, width: int
) -> Any:
    summed = high = low = _message(src, at_src, at_edge, edge_rows, first, c, width)
    for k in range(first + 1, last):
        message = _message(src, at_src, at_edge, edge_rows, k, c, width)
        summed += message
        high, low = where(message > high, message, high), where(message < low, message, low)
    return summed, high, low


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
            degree = np.float32(last - first)
            for c in range(0, width, LANES):
                if first == last:
                    for slot in range(out.shape[1]):
                        _put(out, i, slot, c, splat(0))
                    continue
                summed, high, low = _sum_and_range(src, at_src, at_edge, edge_rows, first, last, c, width)
                mean, own = summed / degree, _read(at_dst, i * width + c, width - c)
                _put(out, i, mean_slot, c, mean + own)
                _put(out, i, sum_slot, c, fma(own, degree, summed))
                # Comparisons pass over a NaN, which must show instead.
                _put(out, i, max_slot, c, where(summed == summed, high, summed) + own)
                _put(out, i, min_slot, c, where(summed == summed, low, summed) + own)
                if std_slot >= 0:
                    squares = splat(0)
                    for k in range(first, last):
                        deviation = _message(src, at_src, at_edge, edge_rows, k, c, width) - mean
                        squares = fma(deviation, deviation, squares)
                    _put(out, i, std_slot, c, sqrt(fma(squares, np.float32(1) / degree, EPSILON)))


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, at_src: Any, at_edge: Any, edge_rows: Any, slots: Slots,
    out: Array, grad: Array, grad_src: Any, grad_dst: Any, grad_edge: Any, part_stride: int,
) -> None:  # fmt: skip
    width = out.shape[2]
    mean_slot, max_slot, min_slot, std_slot, sum_slot = slots
    for part in prange(len(bounds) - 1):
        own_table = np.int64(part) * part_stride
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            degree = np.float32(last - first)
            for c in range(0, width if last > first else 0, LANES):
                by_mean, by_sum = _get(grad, i, mean_slot, c), _get(grad, i, sum_slot, c)
                by_max, by_min = _get(grad, i, max_slot, c), _get(grad, i, min_slot, c)
                _add_to(grad_dst, i * width + c, width - c, fma(by_sum, degree, by_mean + by_max + by_min))

                summed, high, low = _sum_and_range(src, at_src, at_edge, edge_rows, first, last, c, width)
                mean, highs, lows = summed / degree, splat(0), splat(0)
                for k in range(first, last):
                    message = _message(src, at_src, at_edge, edge_rows, k, c, width)
                    highs += where(message == high, 1, 0)
                    lows += where(message == low, 1, 0)
                by_max, by_min, by_deviation = by_max / highs, by_min / lows, splat(0)
                if std_slot >= 0:
                    by_deviation = _get(grad, i, std_slot, c) / (_get(out, i, std_slot, c) * degree)
                shared = fma(by_mean, np.float32(1) / degree, by_sum)

                for k in range(first, last):
                    message = _message(src, at_src, at_edge, edge_rows, k, c, width)
                    share = fma(message - mean, by_deviation, shared)
                    share += where(message == high, by_max, 0) + where(message == low, by_min, 0)
                    _add_to(grad_src, at(src, k) * width + c, width - c, share)
                    _add_to(grad_edge, own_table + _edge_row(edge_rows, k) * width + c, width - c, share)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, g: Graph, slots: Slots, at_src: Any, at_dst: Any, at_edge: Any, rows: Any
    ) -> Tensor:
        like = at_edge if at_src is None else at_src
        out = like.new_empty(g.num_nodes, max(slots) + 1, like.shape[1])
        _forward(node_bounds(g), g.in_ptr, g.src, at_src, at_dst, at_edge, rows, slots, out)
        ctx.g, ctx.slots = g, slots
        ctx.save_for_backward(at_src, at_edge, rows, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, bounds = ctx.g, whole_graph_bounds(ctx.g)
        at_src, at_edge, rows, out = ctx.saved_tensors
        grad_src, grad_dst = (
            out.new_zeros(g.num_nodes, out.shape[2]) if needed else None
            for needed in ctx.needs_input_grad[2:4]
        )
        grad_edge, part_stride = None, 0
        if ctx.needs_input_grad[4]:
            # Edges of different threads share a table's rows, so each thread adds to its own copy.
            copies, part_stride = (1, 0) if rows is None else (len(bounds) - 1, at_edge.numel())
            grad_edge = out.new_zeros(copies, *at_edge.shape)
        grads = (grad.contiguous(), grad_src, grad_dst, grad_edge)
        _backward(bounds, g.in_ptr, g.src, at_src, at_edge, rows, ctx.slots, out, *grads, part_stride)
        if grad_edge is not None:
            grad_edge = grad_edge[0] if len(grad_edge) == 1 else grad_edge.sum(0)
        return None, None, grad_src, grad_dst, grad_edge, None


def aggregate(
    g: Graph,
    reductions: tuple[str, ...],
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor:
    terms = (at_src, at_dst, at_edge)
    if not set(reductions) <= set(FUSED) or any(t is not None and t.dtype != torch.float32 for t in terms):
        return reference.aggregate(g, reductions, at_src, at_dst, at_edge, edge_rows)
    if at_edge is not None and edge_rows is not None and len(edge_rows):
        rows = edge_rows.numpy()
        if rows.ndim != 1 or rows.min() < 0 or rows.max() >= len(at_edge):
            raise IndexError(f"edge_rows must be a vector of numbers from 0 to {len(at_edge) - 1}")
    slots = tuple(reductions.index(name) if name in reductions else -1 for name in FUSED)
    return _Aggregate.apply(g, slots, *map(packed, terms), packed(edge_rows))
