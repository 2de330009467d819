"""The core of PNA and of its MPNNs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.dispatch import fused_implementation
from gnnkit.ops.messages import aggregate, check_messages

Scalers = Callable[[Tensor], Tensor]


class TowerWeights(NamedTuple):
    dst: Tensor  # [towers, f, f]
    own: Tensor  # [towers, f, out]
    aggregates: Tensor  # [towers, scalers, reductions, f, out]
    bias: Tensor  # [towers * out]


def tower_update(
    g: Graph,
    x: Tensor,
    at_src: Tensor,
    reductions: Sequence[str],
    weights: TowerWeights,
    scalers: Scalers,
    *,
    at_edge: Tensor | None = None,
    edge_rows: Tensor | None = None,
) -> Tensor:
    """Aggregate, scale by degree and map, tower by tower. On tower t's slice of each [nodes, towers * f]:

        m_ij  = at_src_j + x_i dst[t] + at_edge_ij
        out_i = bias + x_i own[t] + sum over s, r of scalers(deg_i)[s] * reduce_r(m_ij) aggregates[t, s, r]

    `scalers` maps a vector of degrees to [degrees, scalers]. The edge terms are as in `aggregate`.
    """
    check_messages(g, reductions, at_src, x, at_edge, edge_rows)
    towers, _, count, f, out = weights.aggregates.shape
    shapes = x.shape[1], count, weights.dst.shape, weights.own.shape, weights.bias.shape
    if shapes != (towers * f, len(reductions), (towers, f, f), (towers, f, out), (towers * out,)):
        raise ValueError(f"weights of {[each.shape for each in weights]} do not suit an x of {x.shape}")
    if kernel := fused_implementation("tower_update", g.backend, x):
        result = kernel(g, x, at_src, tuple(reductions), weights, scalers, at_edge, edge_rows)
        if result is not None:
            return result
    slices = x.unflatten(1, (towers, f))
    at_dst = torch.einsum("ntf,tfo->nto", slices, weights.dst).flatten(1)
    found = aggregate(g, at_src, reductions, at_dst=at_dst, at_edge=at_edge, edge_rows=edge_rows)
    # Scaling after the product spares the concatenation of every scaled aggregate.
    products = torch.einsum("nrtf,tsrfo->ntso", found.unflatten(2, (towers, f)), weights.aggregates)
    scaled = (products * scalers(g.in_degree.to(x.dtype))[:, None, :, None]).sum(2)
    return (scaled + torch.einsum("ntf,tfo->nto", slices, weights.own)).flatten(1) + weights.bias
