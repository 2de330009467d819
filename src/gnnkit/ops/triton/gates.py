"""GatedGCN's gated mean. Gates are never stored; backward walks the edges once from each end."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.segments import reverse
from gnnkit.ops.triton.tiles import (
    COLUMNS,
    ENTRIES,
    load_row,
    load_rows,
    look_up,
    next_entries,
    own_block,
    own_segment,
    store_row,
    store_rows,
    sum_live,
)

_EPSILON = tl.constexpr(reference.GATE_EPSILON)


@kernel()
def _forward(
    in_ptr: tl.tensor, src: tl.tensor, h: tl.tensor, at_src: tl.tensor, at_dst: tl.tensor, at_edge: tl.tensor,
    out: tl.tensor, scores: tl.tensor, gate_sums: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, COLUMNS)
    own = load_row(at_dst, i, c, width)
    gated = tl.full([COLUMNS], 0.0, tl.float32)
    gate_sum = tl.full([COLUMNS], _EPSILON, tl.float32)
    for done in range(0, degree, ENTRIES):
        k, live = next_entries(start, done, degree, ENTRIES)
        j = look_up(src, k, live)
        score = load_rows(at_src, j, live, c, width) + own[None, :] + load_rows(at_edge, k, live, c, width)
        gate = tl.sigmoid(score)
        gated += sum_live(gate * load_rows(h, j, live, c, width), live)
        gate_sum += sum_live(gate, live)
        store_rows(scores, k, live, c, width, score)
    store_row(out, i, c, width, gated / gate_sum)
    store_row(gate_sums, i, c, width, gate_sum)


@kernel()
def _backward_by_destination(
    in_ptr: tl.tensor, src: tl.tensor, h: tl.tensor, out: tl.tensor, scores: tl.tensor, gate_sums: tl.tensor,
    by_out: tl.tensor, by_scores: tl.tensor, grad_gated: tl.tensor, grad_dst: tl.tensor, grad_edge: tl.tensor,
    width: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, COLUMNS)
    mean = load_row(out, i, c, width)
    by_gated = load_row(by_out, i, c, width) / load_row(gate_sums, i, c, width)
    by_own = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, degree, ENTRIES):
        k, live = next_entries(start, done, degree, ENTRIES)
        gate = tl.sigmoid(load_rows(scores, k, live, c, width))
        above_mean = load_rows(h, look_up(src, k, live), live, c, width) - mean[None, :]
        by_score = by_gated[None, :] * above_mean * gate * (1 - gate)
        if by_scores is not None:
            by_score += load_rows(by_scores, k, live, c, width)
        by_own += sum_live(by_score, live)
        store_rows(grad_edge, k, live, c, width, by_score)
    store_row(grad_gated, i, c, width, by_gated)
    store_row(grad_dst, i, c, width, by_own)


@kernel()
def _backward_by_source(
    out_ptr: tl.tensor, dst: tl.tensor, edge: tl.tensor, scores: tl.tensor, grad_gated: tl.tensor,
    grad_edge: tl.tensor, grad_h: tl.tensor, grad_src: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    j, start, degree = own_segment(out_ptr)
    c = own_block(1, COLUMNS)
    by_h = tl.full([COLUMNS], 0.0, tl.float32)
    by_own = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, degree, ENTRIES):
        place, live = next_entries(start, done, degree, ENTRIES)
        k, i = look_up(edge, place, live), look_up(dst, place, live)
        gate = tl.sigmoid(load_rows(scores, k, live, c, width))
        by_h += tl.sum(gate * load_rows(grad_gated, i, live, c, width), 0)
        by_own += tl.sum(load_rows(grad_edge, k, live, c, width), 0)
    store_row(grad_h, j, c, width, by_h)
    store_row(grad_src, j, c, width, by_own)


class _GatedMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> Any:
        out, gate_sums, scores = h.new_empty(h.shape), h.new_empty(h.shape), h.new_empty(at_edge.shape)
        ctx.g, ctx.grid = g, (g.num_nodes, blocks(h.shape[1], COLUMNS))
        _forward(ctx.grid, g.in_ptr, g.src, h, at_src, at_dst, at_edge, out, scores, gate_sums, h.shape[1])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(h, out, scores, gate_sums)
        return out, scores

    @staticmethod
    @first_order
    def backward(ctx: Any, by_out: Tensor | None, by_scores: Tensor | None) -> tuple[Tensor | None, ...]:
        g, (h, out, scores, gate_sums) = ctx.g, ctx.saved_tensors
        by_out = h.new_zeros(h.shape) if by_out is None else by_out
        grad_gated, grad_h, grad_src, grad_dst = (h.new_empty(h.shape) for _ in range(4))
        grad_edge, width = h.new_empty(scores.shape), h.shape[1]
        inputs = g.in_ptr, g.src, h, out, scores, gate_sums, by_out, by_scores
        _backward_by_destination(ctx.grid, *inputs, grad_gated, grad_dst, grad_edge, width)
        transposed = g.derived(reverse)
        _backward_by_source(ctx.grid, *transposed, scores, grad_gated, grad_edge, grad_h, grad_src, width)
        return None, grad_h, grad_src, grad_dst, grad_edge


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    if not all_float32(g.src, h, at_src, at_dst, at_edge):
        return reference.gated_mean(g, h, at_src, at_dst, at_edge)
    return _GatedMean.apply(g, h.contiguous(), at_src, at_dst, at_edge)
