"""The largest messages into each node."""

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.graph import Graph


def largest(g: Graph, messages: Tensor, count: int) -> Tensor:
    """[nodes, d, count] from [edges, d]: each column's largest positive values, falling, then zeros."""
    values = messages.T.relu().contiguous()
    # Floats of one sign order as their bits do, so one sort orders the edges by node and then by value.
    keys = (g.dst << 31) - values.detach().abs().float().view(torch.int32)
    ranked = functional.pad(values.gather(1, keys.argsort(dim=1, stable=True)), (0, 1))
    ranks = torch.arange(count, device=g.device)
    places = torch.where(ranks < g.in_degree[:, None], g.in_ptr[:-1, None] + ranks, g.num_edges)
    return ranked.T.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)
