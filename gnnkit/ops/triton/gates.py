"""GatedGCN's round. Gates are never stored; backward walks the edges once from each end.

A row of `terms` is a node's four terms side by side, so term t of node i is row 4 i + t of that width.
"""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.dense import through_tail
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import TailArguments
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
_OWN, _MESSAGE, _AT_SRC, _AT_DST = map(tl.constexpr, range(4))


@kernel()
def _forward(
    in_ptr: tl.tensor, src: tl.tensor, terms: tl.tensor, at_edge: tl.tensor, out: tl.tensor,
    scores: tl.tensor, means: tl.tensor, gate_sums: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, COLUMNS)
    at_dst = load_row(terms, 4 * i + _AT_DST, c, width)
    gated = tl.full([COLUMNS], 0.0, tl.float32)
    gate_sum = tl.full([COLUMNS], _EPSILON, tl.float32)
    for done in range(0, degree, ENTRIES):
        k, live = next_entries(start, done, degree, ENTRIES)
        j = look_up(src, k, live)
        at_src = load_rows(terms, 4 * j + _AT_SRC, live, c, width)
        score = at_src + at_dst[None, :] + load_rows(at_edge, k, live, c, width)
        gate = tl.sigmoid(score)
        gated += sum_live(gate * load_rows(terms, 4 * j + _MESSAGE, live, c, width), live)
        gate_sum += sum_live(gate, live)
        store_rows(scores, k, live, c, width, score)
    mean = gated / gate_sum
    store_row(out, i, c, width, load_row(terms, 4 * i + _OWN, c, width) + mean)
    store_row(means, i, c, width, mean)
    store_row(gate_sums, i, c, width, gate_sum)


@kernel()
def _backward_by_destination(
    in_ptr: tl.tensor, src: tl.tensor, terms: tl.tensor, scores: tl.tensor, means: tl.tensor,
    gate_sums: tl.tensor, by_out: tl.tensor, by_scores: tl.tensor, grad_gated: tl.tensor,
    grad_edge: tl.tensor, grad_terms: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, COLUMNS)
    mean, by_own = load_row(means, i, c, width), load_row(by_out, i, c, width)
    by_gated = by_own / load_row(gate_sums, i, c, width)
    by_dst = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, degree, ENTRIES):
        k, live = next_entries(start, done, degree, ENTRIES)
        gate = tl.sigmoid(load_rows(scores, k, live, c, width))
        message = load_rows(terms, 4 * look_up(src, k, live) + _MESSAGE, live, c, width)
        by_score = by_gated[None, :] * (message - mean[None, :]) * gate * (1 - gate)
        if by_scores is not None:
            by_score += load_rows(by_scores, k, live, c, width)
        by_dst += sum_live(by_score, live)
        store_rows(grad_edge, k, live, c, width, by_score)
    store_row(grad_gated, i, c, width, by_gated)
    store_row(grad_terms, 4 * i + _OWN, c, width, by_own)
    store_row(grad_terms, 4 * i + _AT_DST, c, width, by_dst)


@kernel()
def _backward_by_source(
    out_ptr: tl.tensor, dst: tl.tensor, edge: tl.tensor, scores: tl.tensor, grad_gated: tl.tensor,
    grad_edge: tl.tensor, grad_terms: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    j, start, degree = own_segment(out_ptr)
    c = own_block(1, COLUMNS)
    by_message = tl.full([COLUMNS], 0.0, tl.float32)
    by_src = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, degree, ENTRIES):
        place, live = next_entries(start, done, degree, ENTRIES)
        k, i = look_up(edge, place, live), look_up(dst, place, live)
        gate = tl.sigmoid(load_rows(scores, k, live, c, width))
        by_message += tl.sum(gate * load_rows(grad_gated, i, live, c, width), 0)
        by_src += tl.sum(load_rows(grad_edge, k, live, c, width), 0)
    store_row(grad_terms, 4 * j + _MESSAGE, c, width, by_message)
    store_row(grad_terms, 4 * j + _AT_SRC, c, width, by_src)


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, terms: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
        width, scores = at_edge.shape[1], terms.new_empty(at_edge.shape)
        out, means, gate_sums = (terms.new_empty(g.num_nodes, width) for _ in range(3))
        ctx.g, ctx.grid = g, (g.num_nodes, blocks(width, COLUMNS))
        _forward(ctx.grid, g.in_ptr, g.src, terms, at_edge, out, scores, means, gate_sums, width)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(terms, scores, means, gate_sums)
        return out, scores

    @staticmethod
    @first_order
    def backward(ctx: Any, by_out: Tensor | None, by_scores: Tensor | None) -> tuple[Tensor | None, ...]:
        g, (terms, scores, means, gate_sums) = ctx.g, ctx.saved_tensors
        by_out = torch.zeros_like(means) if by_out is None else by_out
        grads = _, grad_edge, grad_terms = [each.new_empty(each.shape) for each in (means, scores, terms)]
        inputs, width = (g.in_ptr, g.src, terms, scores, means, gate_sums), means.shape[1]
        _backward_by_destination(ctx.grid, *inputs, by_out, by_scores, *grads, width)
        _backward_by_source(ctx.grid, *g.derived(reverse), scores, *grads, width)
        return None, grad_terms, grad_edge


def gated_update(
    g: Graph, terms: Tensor, e: Tensor, weight: Tensor, tail: TailArguments | None
) -> tuple[Tensor, Tensor] | None:
    """None where only the separate operations will do."""
    at_edge = reference.linear(e, weight, None)
    if not all_float32(g.src, terms, at_edge):
        return None
    out, scores = _Gates.apply(g, terms.contiguous(), at_edge)
    # Backward needs the scores, and the caller may change its own in place.
    return out, scores.clone() if tail is None else through_tail(scores, tail, g.backend)


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    if not all_float32(g.src, h, at_src, at_dst, at_edge):
        return reference.gated_mean(g, h, at_src, at_dst, at_edge)
    out, scores = _Gates.apply(g, torch.cat([torch.zeros_like(h), h, at_src, at_dst], dim=1), at_edge)
    return out, scores.clone()
