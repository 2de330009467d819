"""Mean, max, min, std and sum of each neighbourhood's messages in one kernel.

A reduction's slot is its place in the output, or -1 if it is not wanted. The output is [towers, segments,
slots, f], and `at_dst` is [towers, segments, f], as a batched product takes and gives them.
"""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.messages import messages, spread_and_ties, sum_and_range
from gnnkit.ops.triton.segments import sum_by_source
from gnnkit.ops.triton.tables import sum_by_row
from gnnkit.ops.triton.tiles import (
    COLUMNS,
    ENTRIES,
    next_entries,
    own_block,
    own_segment,
    store_rows,
    tower_places,
)

FUSED = ("mean", "max", "min", "std", "sum")
_EPSILON = tl.constexpr(reference.EPSILON)


@triton.jit
def _put(
    first: tl.tensor, slot: tl.tensor, f: tl.tensor, inside: tl.tensor, length: tl.tensor, value: tl.tensor
) -> None:
    tl.store(first + slot.to(tl.int64) * f, tl.where(length > 0, value, 0.0), inside & (slot >= 0))


@triton.jit
def _get(first: tl.tensor, slot: tl.tensor, f: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(first + slot.to(tl.int64) * f, inside & (slot >= 0), other=0.0)


@kernel()
def _forward(
    ptr: tl.tensor, src: tl.tensor, at_src: tl.tensor, at_edge: tl.tensor, edge_rows: tl.tensor,
    at_dst: tl.tensor, out: tl.tensor, table_rows: tl.tensor, width: tl.tensor, f: tl.tensor,
    slots: tl.tensor, mean_slot: tl.tensor, max_slot: tl.tensor, min_slot: tl.tensor, std_slot: tl.tensor,
    sum_slot: tl.tensor,
) -> None:  # fmt: skip
    i, start, length = own_segment(ptr)
    c = own_block(1, COLUMNS)
    count = tl.maximum(length, 1).to(tl.float32)
    total, high, low = sum_and_range(src, at_src, at_edge, edge_rows, table_rows, start, length, c, width)
    mean = tl.div_rn(total, count)
    own_out, inside = out + tower_places(i, c, tl.num_programs(0), slots, f), c < width
    if std_slot >= 0:
        _deviations, squares, _at_high, _at_low = spread_and_ties(
            src, at_src, at_edge, edge_rows, table_rows, start, length, c, width, mean, high, low
        )
        _put(own_out, std_slot, f, inside, length, tl.sqrt_rn(squares / count + _EPSILON))
    if at_dst is not None:
        shift = tl.load(at_dst + tower_places(i, c, tl.num_programs(0), 1, f), inside, other=0.0)
        mean, high, low, total = mean + shift, high + shift, low + shift, total + shift * count
    _put(own_out, mean_slot, f, inside, length, mean)
    _put(own_out, max_slot, f, inside, length, high)
    _put(own_out, min_slot, f, inside, length, low)
    _put(own_out, sum_slot, f, inside, length, total)


@kernel()
def _backward(
    ptr: tl.tensor, src: tl.tensor, at_src: tl.tensor, at_edge: tl.tensor, edge_rows: tl.tensor,
    grad: tl.tensor, grad_messages: tl.tensor, grad_dst: tl.tensor,
    table_rows: tl.tensor, width: tl.tensor, f: tl.tensor, slots: tl.tensor,
    mean_slot: tl.tensor, max_slot: tl.tensor, min_slot: tl.tensor, std_slot: tl.tensor, sum_slot: tl.tensor,
) -> None:  # fmt: skip
    i, start, length = own_segment(ptr)
    c = own_block(1, COLUMNS)
    count = tl.maximum(length, 1).to(tl.float32)
    own_grad, inside = grad + tower_places(i, c, tl.num_programs(0), slots, f), c < width
    by_mean, by_sum = _get(own_grad, mean_slot, f, inside), _get(own_grad, sum_slot, f, inside)
    by_max, by_min = _get(own_grad, max_slot, f, inside), _get(own_grad, min_slot, f, inside)
    if grad_dst is not None:
        by_dst = tl.where(length > 0, by_mean + by_max + by_min + by_sum * count, 0.0)
        tl.store(grad_dst + tower_places(i, c, tl.num_programs(0), 1, f), by_dst, inside)

    total, high, low = sum_and_range(src, at_src, at_edge, edge_rows, table_rows, start, length, c, width)
    mean = tl.div_rn(total, count)
    deviations, squares, at_high, at_low = spread_and_ties(
        src, at_src, at_edge, edge_rows, table_rows, start, length, c, width, mean, high, low
    )
    for_all = by_sum + by_mean / count
    for_highest, for_lowest = by_max / tl.maximum(at_high, 1.0), by_min / tl.maximum(at_low, 1.0)
    for_deviation = _get(own_grad, std_slot, f, inside) / (count * tl.sqrt_rn(squares / count + _EPSILON))
    # A small std would magnify the rounding error of the mean.
    mean_error = deviations / count
    for done in range(0, length, ENTRIES):
        k, live = next_entries(start, done, length, ENTRIES)
        tile = messages(src, at_src, at_edge, edge_rows, table_rows, k, live, c, width)
        by_tile = for_all[None, :] + tl.where(tile == high[None, :], for_highest[None, :], 0.0)
        by_tile += tl.where(tile == low[None, :], for_lowest[None, :], 0.0)
        if std_slot >= 0:
            by_tile += (tile - mean[None, :] - mean_error[None, :]) * for_deviation[None, :]
        store_rows(grad_messages, k, live, c, width, by_tile)


class _Reduce(torch.autograd.Function):
    """Reduces the segments `ptr`. Only a source term needs the graph."""

    @staticmethod
    def forward(
        ctx: Any, g: Any, ptr: Tensor, names: tuple[str, ...], towers: int, at_src: Any, at_dst: Any,
        at_edge: Any, rows: Any,
    ) -> Tensor:  # fmt: skip
        like = at_edge if at_src is None else at_src
        count, width = len(ptr) - 1, like.shape[1]
        slots = [names.index(name) if name in names else -1 for name in FUSED]
        ctx.g, ctx.grid = g, (count, blocks(width, COLUMNS))
        ctx.sizes = 0 if rows is None else len(at_edge), width, width // towers, len(names), *slots
        ctx.index = ptr, None if at_src is None else g.src
        ctx.save_for_backward(at_src, at_edge, rows)
        out = like.new_empty(towers, count, len(names), width // towers)
        _forward(ctx.grid, *ctx.index, at_src, at_edge, rows, at_dst, out, *ctx.sizes)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, (at_src, at_edge, rows), (towers, count, _, f) = ctx.g, ctx.saved_tensors, grad.shape
        for_src, for_dst, for_edge = ctx.needs_input_grad[4:7]
        grad_messages = grad.new_empty(len(at_edge) if g is None else g.num_edges, towers * f)
        grad_dst = grad.new_empty(towers, count, f) if for_dst else None
        _backward(ctx.grid, *ctx.index, at_src, at_edge, rows, grad, grad_messages, grad_dst, *ctx.sizes)
        grad_src = sum_by_source(g, grad_messages) if for_src else None
        grad_edge = None
        if for_edge:
            grad_edge = grad_messages if rows is None else sum_by_row(grad_messages, rows, len(at_edge))
        return None, None, None, None, grad_src, grad_dst, grad_edge, None


def reduce_by_tower(
    g: Graph,
    reductions: tuple[str, ...],
    towers: int,
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor:
    rows = None if at_edge is None else edge_rows
    if rows is not None and (rows.dim() != 1 or rows.is_floating_point()):
        raise IndexError(f"edge_rows must be a vector of integers, not {rows.dtype} of {tuple(rows.shape)}")
    return _Reduce.apply(g, g.in_ptr, reductions, towers, at_src, at_dst, at_edge, rows)


def aggregate(
    g: Graph,
    reductions: tuple[str, ...],
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor:
    if not all_float32(g.src, at_src, at_dst, at_edge):
        return reference.aggregate(g, reductions, at_src, at_dst, at_edge, edge_rows)
    if not set(reductions) <= set(FUSED):
        # In older versions of torch, the repeatable backward of a scattered maximum waits for the GPU.
        over = reference.EdgeReductions(partial(_over_edges, "sum"), partial(_over_edges, "max"))
        return reference.aggregate(g, reductions, at_src, at_dst, at_edge, edge_rows, over)
    at_dst = None if at_dst is None else at_dst.unsqueeze(0)
    return reduce_by_tower(g, reductions, 1, at_src, at_dst, at_edge, edge_rows).squeeze(0)


def _over_edges(name: str, g: Graph, values: Tensor) -> Tensor:
    return aggregate(g, (name,), None, None, values, None).squeeze(1)


def segment_max(ptr: Tensor, values: Tensor) -> Tensor:
    """0 for an empty segment."""
    return _Reduce.apply(None, ptr, ("max",), 1, None, None, values, None).squeeze((0, 2))
