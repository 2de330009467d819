"""Node rows as one [graphs, slots, width] array, for what works on all of a graph's nodes at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from gnnkit.graph import Graph


class _Layout(NamedTuple):
    places: Tensor  # each node's row, with the graphs laid end to end
    filled: Tensor


def _layout(g: Graph) -> _Layout:
    slots = int(g.node_counts.max())  # waits for the device, once a batch
    shift = torch.arange(g.num_graphs, device=g.device) * slots - g.node_ptr[:-1]
    places = torch.arange(g.num_nodes, device=g.device) + shift.index_select(0, g.graph_of_node)
    return _Layout(places, torch.arange(slots, device=g.device) < g.node_counts[:, None])


def filled_slots(g: Graph) -> Tensor:
    """[graphs, slots]: true where a slot holds a node."""
    return g.derived(_layout).filled


def to_dense(g: Graph, x: Tensor) -> Tensor:
    """There are as many slots as the largest graph has nodes. The empty ones hold zeros."""
    places, filled = g.derived(_layout)
    return x.new_zeros(filled.numel(), x.shape[1]).index_copy_(0, places, x).unflatten(0, filled.shape)


def from_dense(g: Graph, dense: Tensor) -> Tensor:
    return dense.flatten(0, 1).index_select(0, g.derived(_layout).places)
