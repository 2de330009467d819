"""GatedGCN's gated mean. The scores are the only edges x width array, and gates are never stored."""

from typing import Any

import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnkit.graph import Graph
from gnnkit.ops.cpu.lanes import LANES, at, exp, fma, splat
from gnnkit.ops.cpu.launch import Array, Kernel, helper, node_bounds, packed, whole_graph_bounds
from gnnkit.ops.cpu.rows import add_to_row, plus_row, row, set_row
from gnnkit.ops.reference import GATE_EPSILON


@helper
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@Kernel
def _forward(
    bounds: Array, in_ptr: Array, src: Array, h: Array, at_src: Array, at_dst: Array, at_edge: Array,
    out: Array, scores: Array, gate_sums: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            for c in range(0, h.shape[1], LANES):
                own, gated, gate_sum = row(at_dst, i, c), splat(0), splat(GATE_EPSILON)
                for k in range(at(in_ptr, i), at(in_ptr, i + 1)):
                    j = at(src, k)
                    score = row(at_src, j, c) + own + row(at_edge, k, c)
                    set_row(scores, k, c, score)
                    gate = sigmoid(score)
                    gated, gate_sum = fma(gate, row(h, j, c), gated), gate_sum + gate
                set_row(out, i, c, gated / gate_sum)
                set_row(gate_sums, i, c, gate_sum)


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, h: Array, out: Array, scores: Array, gate_sums: Array,
    by_out: Array, by_scores: Any, grad_h: Array, grad_src: Array, grad_dst: Array, grad_edge: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            for c in range(0, h.shape[1], LANES):
                mean, by_gated, by_own = row(out, i, c), row(by_out, i, c) / row(gate_sums, i, c), splat(0)
                for k in range(at(in_ptr, i), at(in_ptr, i + 1)):
                    j, gate = at(src, k), sigmoid(row(scores, k, c))
                    by_message = by_gated * gate
                    by_score = plus_row(by_message * (row(h, j, c) - mean) * (1 - gate), by_scores, k, c)
                    add_to_row(grad_h, j, c, by_message)
                    add_to_row(grad_src, j, c, by_score)
                    set_row(grad_edge, k, c, by_score)
                    by_own += by_score
                set_row(grad_dst, i, c, by_own)


class _GatedMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> Any:
        out, gate_sums, scores = torch.empty_like(h), torch.empty_like(h), torch.empty_like(at_edge)
        _forward(node_bounds(g), g.in_ptr, g.src, h, at_src, at_dst, at_edge, out, scores, gate_sums)
        ctx.g = g
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(h, out, scores, gate_sums)
        return out, scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_out: Tensor | None, by_scores: Tensor | None) -> tuple[Tensor | None, ...]:
        g, (h, _, scores, _) = ctx.g, ctx.saved_tensors
        by_out = torch.zeros_like(h) if by_out is None else by_out.contiguous()
        grads = torch.zeros_like(h), torch.zeros_like(h), torch.empty_like(h), torch.empty_like(scores)
        _backward(
            whole_graph_bounds(g), g.in_ptr, g.src, *ctx.saved_tensors, by_out, packed(by_scores), *grads
        )
        return None, *grads


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    return _GatedMean.apply(g, *(each.contiguous() for each in (h, at_src, at_dst, at_edge)))
