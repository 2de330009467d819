"""What two nodes share. Edges count without their direction, their repeats and the loops."""

import torch
from torch import Tensor

from gnnkit.graph import Graph, offsets


def _simple(g: Graph) -> tuple[Tensor, Tensor]:
    """`node * num_nodes + neighbour` in ascending order, and where each node's run of those starts."""
    src, dst, nodes = g.src.long(), g.dst.long(), g.num_nodes
    keys = torch.cat([dst * nodes + src, src * nodes + dst])[(src != dst).repeat(2)].unique()
    return keys, offsets(torch.bincount(keys // nodes, minlength=nodes))


def neighbour_counts(g: Graph) -> Tensor:
    """[nodes]: how many other nodes each is linked to."""
    return g.derived(_simple)[1].diff()


def common_neighbours(g: Graph, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """For [pairs, 2] nodes, an item for each common neighbour: the pair's row, and that neighbour."""
    (keys, starts), counts = g.derived(_simple), neighbour_counts(g)
    # Only the end with fewer neighbours is walked, so that a hub costs just its logarithm.
    few, many = torch.where((counts[pairs[:, :1]] <= counts[pairs[:, 1:]]), pairs, pairs.flip(1)).unbind(1)
    rows = torch.repeat_interleave(counts[few])
    places = torch.arange(len(rows), device=g.device) + (starts[few] - offsets(counts[few])[:-1])[rows]
    neighbours = keys[places] % g.num_nodes
    wanted = many[rows] * g.num_nodes + neighbours
    shared = keys[torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)] == wanted
    return rows[shared], neighbours[shared]
