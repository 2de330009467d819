"""Reductions of messages that have been through a ReLU: GINE's sum, and GraphSage's maximum."""

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.dense import lookup
from gnnkit.ops.dispatch import expect_rows, on_cpu_kernels
from gnnkit.ops.messages import aggregate, check_messages, gather_src, propagate

_LEAST_MEAN_DEGREE = 16  # below it, walking the edges again costs less than noting the winners
_MOST_NODES = 1 << 24  # which float32 can number


def rectified_sum(g: Graph, h: Tensor, at_edge: Tensor, edge_rows: Tensor | None = None) -> Tensor:
    """out_i = sum_j ReLU(h_j + at_edge_ij). With `edge_rows`, `at_edge` is a table, as in `aggregate`."""
    check_messages(g, ["sum"], h, None, at_edge, edge_rows)
    if on_cpu_kernels(g.backend, h, at_edge):  # lazy tensors get a generated kernel
        from gnnkit.ops.fusion.rectified_loops import RectifiedSum  # numba is slow to import

        return RectifiedSum.apply(g, h.contiguous(), at_edge.contiguous(), edge_rows)
    at_edge = at_edge if edge_rows is None else lookup(at_edge, edge_rows, backend=g.backend)
    return aggregate(g, None, ["sum"], at_edge=(gather_src(g, h) + at_edge).relu()).squeeze(1)


def max_of_rectified(g: Graph, h: Tensor) -> Tensor:
    """out_i = max_j h_j, for an `h` that a ReLU gave. Like the ReLU, it need pass no gradient at 0."""
    expect_rows("h", h, g.num_nodes, "nodes")
    crowded = h.dim() == 2 and h.numel() and g.num_edges >= _LEAST_MEAN_DEGREE * g.num_nodes
    if (
        crowded
        and g.num_nodes <= _MOST_NODES
        and on_cpu_kernels(g.backend, h)
        and not h.detach().sum().isnan()
    ):
        from gnnkit.ops.fusion.maximum_loops import MaxOfRectified

        return MaxOfRectified.apply(g, h, h.requires_grad and torch.is_grad_enabled())
    return propagate(g, h, reduce="max")
