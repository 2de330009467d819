"""The softmax over each node's incoming edges, of given scores or of GAT's, which are never stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import all_float32, as_matrix, blocks, kernel
from gnnkit.ops.triton.propagation import propagate
from gnnkit.ops.triton.segments import sum_by_source
from gnnkit.ops.triton.tiles import (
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

# Heads are few, so a tile is long and narrow.
_EDGES = tl.constexpr(32)
_HEADS = tl.constexpr(8)


@triton.jit
def _scores(
    src: tl.tensor, terms: tl.tensor, at_dst: tl.tensor, slope: tl.tensor,
    i: tl.tensor, k: tl.tensor, live: tl.tensor, c: tl.tensor, heads: tl.tensor,
) -> tl.tensor:  # fmt: skip
    """terms_k if `src` and `at_dst` are None, else LeakyReLU(terms_j + at_dst_i)."""
    tile = load_rows(terms, look_up(src, k, live), live, c, heads)
    if at_dst is not None:
        tile += load_row(at_dst, i, c, heads)[None, :]
        tile = tl.where(tile > 0, tile, tile * slope)
    return tl.where(live[:, None], tile, float("-inf"))


@kernel()
def _forward(
    in_ptr: tl.tensor, src: tl.tensor, terms: tl.tensor, at_dst: tl.tensor, weights: tl.tensor,
    slope: tl.tensor, heads: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, _HEADS)
    high = tl.full([_HEADS], float("-inf"), tl.float32)
    for done in range(0, degree, _EDGES):
        k, live = next_entries(start, done, degree, _EDGES)
        high = tl.maximum(high, tl.max(_scores(src, terms, at_dst, slope, i, k, live, c, heads), 0))
    total = tl.full([_HEADS], 0.0, tl.float32)
    for done in range(0, degree, _EDGES):
        k, live = next_entries(start, done, degree, _EDGES)
        total += tl.sum(tl.exp(_scores(src, terms, at_dst, slope, i, k, live, c, heads) - high[None, :]), 0)
    for done in range(0, degree, _EDGES):
        k, live = next_entries(start, done, degree, _EDGES)
        tile = tl.exp(_scores(src, terms, at_dst, slope, i, k, live, c, heads) - high[None, :])
        store_rows(weights, k, live, c, heads, tile / total[None, :])


@kernel()
def _backward(
    in_ptr: tl.tensor, src: tl.tensor, at_src: tl.tensor, at_dst: tl.tensor, weights: tl.tensor,
    grad: tl.tensor, grad_edges: tl.tensor, grad_dst: tl.tensor, slope: tl.tensor, heads: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(in_ptr)
    c = own_block(1, _HEADS)
    expected = tl.full([_HEADS], 0.0, tl.float32)
    for done in range(0, degree, _EDGES):
        k, live = next_entries(start, done, degree, _EDGES)
        expected += tl.sum(load_rows(weights, k, live, c, heads) * load_rows(grad, k, live, c, heads), 0)
    by_own = tl.full([_HEADS], 0.0, tl.float32)
    for done in range(0, degree, _EDGES):
        k, live = next_entries(start, done, degree, _EDGES)
        tile = load_rows(weights, k, live, c, heads) * (
            load_rows(grad, k, live, c, heads) - expected[None, :]
        )
        if at_dst is not None:
            from_src = load_rows(at_src, look_up(src, k, live), live, c, heads)
            tile = tl.where(from_src + load_row(at_dst, i, c, heads)[None, :] > 0, tile, tile * slope)
            by_own += sum_live(tile, live)
        store_rows(grad_edges, k, live, c, heads, tile)
    if at_dst is not None:
        store_row(grad_dst, i, c, heads, by_own)


class _Softmax(torch.autograd.Function):
    """`terms` are the edges' scores or, with `at_dst`, the sources' part of them."""

    @staticmethod
    def forward(ctx: Any, g: Graph, terms: Tensor, at_dst: Tensor | None, slope: float) -> Tensor:
        heads = terms.shape[1]
        ctx.g, ctx.slope, ctx.grid = g, slope, (g.num_nodes, blocks(heads, _HEADS))
        ctx.src, weights = None if at_dst is None else g.src, terms.new_empty(g.num_edges, heads)
        _forward(ctx.grid, g.in_ptr, ctx.src, terms, at_dst, weights, slope, heads)
        ctx.save_for_backward(None if at_dst is None else terms, at_dst, weights)
        return weights

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, (at_src, at_dst, weights), heads = ctx.g, ctx.saved_tensors, grad.shape[1]
        grad_edges = grad.new_empty(grad.shape)
        grad_dst = None if at_dst is None else grad.new_empty(at_dst.shape)
        inputs = g.in_ptr, ctx.src, at_src, at_dst, weights
        _backward(ctx.grid, *inputs, grad, grad_edges, grad_dst, ctx.slope, heads)
        return None, grad_edges if at_dst is None else sum_by_source(g, grad_edges), grad_dst, None


def edge_softmax(g: Graph, scores: Tensor) -> Tensor:
    # Backward needs the weights, and the caller may change its own in place.
    return _Softmax.apply(g, as_matrix(scores), None, 1.0).view(scores.shape).clone()


def attend(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, slope: float) -> Tensor:
    if not all_float32(g.src, h, at_src, at_dst):
        return reference.attend(g, h, at_src, at_dst, slope)
    weights = _Softmax.apply(g, at_src.contiguous(), at_dst.contiguous(), float(slope))
    return propagate(g, h, weights, None, None)
