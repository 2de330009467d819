"""GatedGCN's round: the edge product, the gated mean and the edges' tail, block by block in the cache.

A layer keeps one edges x width array, its input. Backward works the scores out again, and turns that
same array into the input's gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnkit.graph import Graph
from gnnkit.ops.cpu import gate_loops
from gnnkit.ops.cpu.columns import SLOPES, batch_rows, describe_columns, empty_sums, parameter_grads
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import even_bounds, node_bounds, packed, values_of, whole_graph_bounds
from gnnkit.ops.cpu.norm import apply_tail, is_plain
from gnnkit.ops.cpu.rows import aligned_rows, aligned_zeros, summed_copies
from gnnkit.ops.cpu.tiles import BLOCK_ROWS
from gnnkit.ops.reference import EdgeTail

_NO_TAIL = EdgeTail(None, None, "none", residual=False)


class _GatedUpdate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, terms: Tensor, e: Tensor, weight: Any, gain: Any, bias: Any, g: Graph, tail: EdgeTail
    ) -> Any:
        width, bounds, rows = terms.shape[1] // 4, node_bounds(g), batch_rows(tail.state, g.num_edges)
        out, scores = terms.new_empty(g.num_nodes, width), new_matrix(g.num_edges, width)
        means, gate_sums = np.empty((2, g.num_nodes, width), np.float32)
        block, sums = empty_sums(len(bounds) - 1, width)
        transposed = None if weight is None else aligned_rows(values_of(weight).T)
        inputs = g.in_ptr, g.src, terms, e, transposed, np.zeros(width, np.float32), scores
        gate_loops.forward(bounds, *inputs, out, means, gate_sums, rows > 0, tail.row_scale, block, sums)
        columns = describe_columns(tail.state, sums, rows)
        if tail is not _NO_TAIL:
            finish = tail.row_scale, columns, SLOPES[tail.activation], e if tail.residual else None
            apply_tail(even_bounds(g.num_edges), scores, *finish, scores)
        ctx.kept = g, tail, rows, transposed, columns
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(terms, e, weight, torch.from_numpy(means), torch.from_numpy(gate_sums))
        return out, scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_out: Tensor | None, by_e: Tensor | None) -> tuple[Tensor | None, ...]:
        (terms, e, weight, means, gate_sums), (g, tail, rows, transposed, columns) = (
            ctx.saved_tensors,
            ctx.kept,
        )
        width, bounds, by_e = means.shape[1], whole_graph_bounds(g), packed(by_e)
        parts, zeros = len(bounds) - 1, np.zeros(max(width, e.shape[1]), np.float32)
        scores, (block, sums) = new_matrix(g.num_edges, width), empty_sums(parts, width)
        through_tail = tail.row_scale, columns, SLOPES[tail.activation], by_e
        gate_loops.rescore(
            bounds, g.in_ptr, g.src, terms, e, transposed, zeros, scores, *through_tail, block, sums
        )
        normed = tail.state is not None and by_e is not None
        by_norm = parameter_grads(columns, sums, rows) if normed else (None, None)

        by_out = torch.zeros_like(means) if by_out is None else by_out.contiguous()
        grad_terms, grad_e = torch.empty_like(terms), scores if e.shape[1] == width else new_matrix(*e.shape)
        grad_weight, held = aligned_zeros(parts * width, e.shape[1]), aligned_zeros(parts * BLOCK_ROWS, width)
        aligned = None if weight is None else aligned_rows(values_of(weight))
        gate_loops.backward(
            bounds, g.node_ptr, g.in_ptr, g.src, terms, e, aligned, zeros, scores, means, gate_sums, by_out,
            *through_tail, by_e if tail.residual else None, held, grad_terms, grad_e, grad_weight,
        )  # fmt: skip
        by_weight = None if weight is None else torch.from_numpy(summed_copies(grad_weight, *weight.shape))
        return grad_terms, grad_e, by_weight, *by_norm, None, None


def gated_update(
    g: Graph, terms: Tensor, e: Tensor, weight: Tensor, tail: EdgeTail | None
) -> tuple[Tensor, Tensor] | None:
    """None where only the separate operations will do."""
    if not terms.dtype == e.dtype == weight.dtype:
        return None
    if tail is None:
        return _GatedUpdate.apply(terms.contiguous(), e.contiguous(), weight, None, None, g, _NO_TAIL)
    if g.edge_mask is not None or tail.activation not in SLOPES or not is_plain(tail.row_scale):
        return None
    norm = (None, None) if tail.state is None else (tail.state.weight, tail.state.bias)
    tail = tail._replace(row_scale=packed(tail.row_scale))
    return _GatedUpdate.apply(terms.contiguous(), e.contiguous(), weight, *norm, g, tail)


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    terms = torch.cat([torch.zeros_like(h), h, at_src, at_dst], dim=1)
    return _GatedUpdate.apply(terms, at_edge.contiguous(), None, None, None, g, _NO_TAIL)
