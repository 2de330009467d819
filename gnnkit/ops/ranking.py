"""The largest messages into each node."""

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.graph import Graph
from gnnkit.ops.dispatch import expect_rows, fused_implementation


def largest(g: Graph, messages: Tensor, count: int) -> Tensor:
    """[nodes, d, count] from [edges, d]: each column's largest positive values, falling, then zeros."""
    expect_rows("messages", messages, g.num_edges, "edges")
    values = functional.pad(messages.relu(), (0, 0, 0, 1))  # a last row, for places that no edge fills
    kernel = fused_implementation("best_edges", g.backend, values)
    if not kernel or (edges := kernel(g, values, count)) is None:
        edges = _best_edges_by_sorting(g, values[:-1].detach(), count)
    return values.gather(0, edges.flatten(0, 1)).unflatten(0, (g.num_nodes, count)).transpose(1, 2)


def _best_edges_by_sorting(g: Graph, values: Tensor, count: int) -> Tensor:
    """[nodes, count, d]"""
    # Floats of one sign order as their bits do, so one sort orders the edges by node and then by value.
    keys = (g.dst << 31) - values.T.abs().float().contiguous().view(torch.int32)
    ranked = functional.pad(keys.argsort(dim=1, stable=True), (0, 1), value=g.num_edges)
    ranks = torch.arange(count, device=g.device)
    places = torch.where(ranks < g.in_degree[:, None], g.in_ptr[:-1, None] + ranks, g.num_edges)
    return ranked.T.index_select(0, places.flatten()).unflatten(0, places.shape)
