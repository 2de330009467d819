"""GatedGCN's round: the edge product, the gated mean and the edges' tail, block by block in the cache.

On a large batch a layer keeps one edges x width array, its input. Backward then works the scores out
again, and turns that same array into the input's gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu import gate_loops
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import even_bounds, node_bounds, packed, values_of, whole_graph_bounds
from gnnkit.ops.cpu.norm import apply_tail, can_fuse, summed_grads
from gnnkit.ops.cpu.simd.columns import SLOPES, batch_rows, describe_columns, empty_sums, parameter_grads
from gnnkit.ops.cpu.simd.rows import aligned_rows, aligned_zeros, summed_copies
from gnnkit.ops.cpu.simd.tiles import BLOCK_ROWS
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import TailArguments

_NO_TAIL = TailArguments(None, None, "none", None)
_MOST_KEPT_SCORES = 1 << 21


class _GatedUpdate(torch.autograd.Function):
    """The norm's gain and bias and the residual are in `tail` too: autograd sees only bare arguments."""

    @staticmethod
    def forward(
        ctx: Any, terms: Tensor, e: Tensor, weight: Any, gain: Any, bias: Any, residual: Any, g: Graph,
        tail: TailArguments,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        width, bounds, rows = terms.shape[1] // 4, node_bounds(g), batch_rows(tail.state, g.num_edges)
        out, means, gate_sums = (new_matrix(g.num_nodes, width) for _ in range(3))
        scores, (block, sums) = new_matrix(g.num_edges, width), empty_sums(len(bounds) - 1, width)
        ctx.transposed = None if weight is None else aligned_rows(values_of(weight).T)
        inputs = g.in_ptr, g.src, terms, e, ctx.transposed, np.zeros(width, np.float32), scores
        gate_loops.forward(bounds, *inputs, out, means, gate_sums, rows > 0, tail.row_scale, block, sums)
        ctx.tail = tail.row_scale, describe_columns(tail.state, sums, rows), SLOPES[tail.activation]
        new_e, keeps = scores, scores.numel() <= _MOST_KEPT_SCORES
        if tail is not _NO_TAIL:
            new_e = torch.empty_like(scores) if keeps else scores
            apply_tail(even_bounds(g.num_edges), scores, *ctx.tail, packed(residual), new_e)
        elif keeps:
            new_e = scores.clone()  # the caller may change it in place
        ctx.g, ctx.rows, ctx.normed, ctx.e_is_residual = g, rows, tail.state is not None, residual is e
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(terms, e, weight, means, gate_sums, scores if keeps else None)
        return out, new_e

    @staticmethod
    @first_order
    def backward(ctx: Any, by_out: Tensor | None, by_e: Tensor | None) -> tuple[Tensor | None, ...]:
        g, (terms, e, weight, means, gate_sums, scores), by_e = ctx.g, ctx.saved_tensors, packed(by_e)
        width, d_edge, bounds = means.shape[1], e.shape[1], whole_graph_bounds(g)
        parts, zeros = len(bounds) - 1, np.zeros(max(width, d_edge), np.float32)
        inputs, by_scores = (g.in_ptr, g.src, terms, e), new_matrix(g.num_edges, width)
        normed = ctx.normed and by_e is not None
        if scores is None:
            scores, (block, sums) = by_scores, empty_sums(parts, width)
            gate_loops.rescore(bounds, *inputs, ctx.transposed, zeros, scores, *ctx.tail, by_e, block, sums)
        elif normed:
            sums = summed_grads(scores, ctx.tail, by_e)
        by_norm = parameter_grads(ctx.tail[1], sums, ctx.rows) if normed else (None, None)

        for_e, for_residual = ctx.needs_input_grad[1], ctx.needs_input_grad[5] and not ctx.e_is_residual
        by_out = torch.zeros_like(means) if by_out is None else by_out.contiguous()
        grad_e = by_scores if for_e and d_edge == width else new_matrix(g.num_edges if for_e else 0, d_edge)
        grad_terms, grad_weight = new_matrix(*terms.shape), aligned_zeros(parts * width, d_edge)
        aligned = None if weight is None else aligned_rows(values_of(weight))
        gate_loops.backward(
            bounds, g.node_ptr, *inputs, aligned, zeros, scores, means, gate_sums, by_out, *ctx.tail, by_e,
            by_e if ctx.e_is_residual else None, aligned_zeros(parts * BLOCK_ROWS, width), by_scores,
            grad_terms, grad_e, grad_weight,
        )  # fmt: skip
        by_weight = None if weight is None else torch.from_numpy(summed_copies(grad_weight, width, d_edge))
        by_residual = by_e if for_residual else None
        return grad_terms, grad_e if for_e else None, by_weight, *by_norm, by_residual, None, None


def gated_update(
    g: Graph, terms: Tensor, e: Tensor, weight: Tensor, tail: TailArguments | None
) -> tuple[Tensor, Tensor] | None:
    """None where only the separate operations will do."""
    if (tail is not None and not can_fuse(tail)) or not terms.dtype == e.dtype == weight.dtype:
        return None
    tail = _NO_TAIL if tail is None else tail._replace(row_scale=packed(tail.row_scale))
    norm = (None, None) if tail.state is None else (tail.state.weight, tail.state.bias)
    return _GatedUpdate.apply(terms.contiguous(), e.contiguous(), weight, *norm, tail.residual, g, tail)


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    terms = torch.cat([torch.zeros_like(h), h, at_src, at_dst], dim=1)
    return _GatedUpdate.apply(terms, at_edge.contiguous(), None, None, None, None, g, _NO_TAIL)
