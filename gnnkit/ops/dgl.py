"""The operations along edges on DGL's kernels. Row-wise operations stay with the reference."""

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.core.dgl import import_dgl
from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.dgl_library import to_dgl

_dgl = import_dgl()


def _sum_edges(g: Graph, values: Tensor) -> Tensor:
    if not g.num_edges:
        return reference.segment_sum(values, g.dst, g.num_nodes)
    return _dgl.ops.copy_e_sum(g.derived(to_dgl), values)


def _at_ends(g: Graph, at_src: Tensor, at_dst: Tensor) -> Tensor:
    if not g.num_edges:
        return at_src[:0] + at_dst[:0]
    return _dgl.ops.u_add_v(g.derived(to_dgl), at_src, at_dst)


def propagate(
    g: Graph, h: Tensor, weight: Tensor | None, src_scale: Tensor | None, dst_scale: Tensor | None
) -> Tensor:
    if not g.num_edges:
        return reference.propagate(g, h, weight, src_scale, dst_scale)
    h = h if src_scale is None else h * src_scale[:, None]
    if weight is None:
        total = _dgl.ops.copy_u_sum(g.derived(to_dgl), h)
    else:
        heads = h.unflatten(1, (weight.shape[1], -1))
        total = _dgl.ops.u_mul_e_sum(g.derived(to_dgl), heads, weight[:, :, None]).flatten(1)
    return total if dst_scale is None else total * dst_scale[:, None]


def _max_edges(g: Graph, values: Tensor) -> Tensor:
    """DGL gives a maximum's gradient to one message; our rule shares it among those that tie."""
    if not g.num_edges:
        return reference.segment_max(values, g.dst, g.num_nodes)
    highest = _dgl.ops.copy_e_max(g.derived(to_dgl), values.detach())
    ties = values == reference.gather_dst(g, highest)
    change = _sum_edges(g, torch.where(ties, values - values.detach(), 0))
    return highest + change / _sum_edges(g, ties.to(values.dtype)).clamp(min=1)


def aggregate(g: Graph, reductions: tuple[str, ...], *terms: Tensor | None) -> Tensor:
    at_src, at_dst, at_edge, edge_rows = terms
    over = reference.EdgeReductions(_sum_edges, _max_edges)
    return reference.aggregate(g, reductions, at_src, at_dst, at_edge, edge_rows, over)


def edge_softmax(g: Graph, scores: Tensor) -> Tensor:
    return _dgl.ops.edge_softmax(g.derived(to_dgl), scores.contiguous()) if g.num_edges else scores


def attend(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, slope: float) -> Tensor:
    return propagate(
        g, h, edge_softmax(g, functional.leaky_relu(_at_ends(g, at_src, at_dst), slope)), None, None
    )


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    scores = _at_ends(g, at_src, at_dst) + at_edge
    gates = scores.sigmoid()
    return propagate(g, h, gates, None, None) / (_sum_edges(g, gates) + reference.GATE_EPSILON), scores


def pool(g: Graph, h: Tensor, reduce: str) -> Tensor:
    if reduce == "max":
        return reference.pool(g, h, reduce)
    return _dgl.ops.segment_reduce(g.node_counts, h.contiguous(), reduce)
