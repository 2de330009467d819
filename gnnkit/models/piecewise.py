"""Scores a GCN block on a large graph with two states of every node in memory, in place of three."""

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.layers.gcn import GCN
from gnnkit.nn import Tail

VALUES_AT_ONCE = 2**22


def suits_pieces(tail: Tail, g: Graph, h: Tensor) -> bool:
    """The state is large, nothing is kept for a gradient, and all after the sum treats each row alone."""
    if tail.training or torch.is_grad_enabled() or h.numel() <= VALUES_AT_ONCE:
        return False
    return tail.ctx.d_in == tail.ctx.d_out and not tail.ctx.size_norm and g.node_mask is None


def in_pieces(layer: GCN, tail: Tail, g: Graph, h: Tensor) -> Tensor:
    """The block's output, written over the neighbours' sums a few rows at a time."""
    state, rows = layer.smooth(g, h), max(VALUES_AT_ONCE // h.shape[1], 1)
    for sums, own in zip(state.split(rows), h.split(rows), strict=True):
        sums.copy_(tail(g, layer.linear(sums), tail.ctx.skip(own)))
    return state
