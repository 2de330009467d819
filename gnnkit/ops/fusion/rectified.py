"""Reductions of messages that have been through a ReLU: GINE's sum, and GraphSage's maximum."""

from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.ops.dense import lookup
from gnnkit.ops.dispatch import expect_rows, fused_implementation
from gnnkit.ops.messages import aggregate, check_messages, gather_src, propagate


def rectified_sum(g: Graph, h: Tensor, at_edge: Tensor, edge_rows: Tensor | None = None) -> Tensor:
    """out_i = sum_j ReLU(h_j + at_edge_ij). With `edge_rows`, `at_edge` is a table, as in `aggregate`."""
    check_messages(g, ["sum"], h, None, at_edge, edge_rows)
    is_stored = type(at_edge) in (Tensor, nn.Parameter)  # a lazy one gets a generated kernel
    kernel = fused_implementation("rectified_sum", g.backend, h) if is_stored else None
    if kernel and (result := kernel(g, h, at_edge, edge_rows)) is not None:
        return result
    at_edge = at_edge if edge_rows is None else lookup(at_edge, edge_rows, backend=g.backend)
    return aggregate(g, None, ["sum"], at_edge=(gather_src(g, h) + at_edge).relu()).squeeze(1)


def max_of_rectified(g: Graph, h: Tensor) -> Tensor:
    """out_i = max_j h_j, for an `h` that a ReLU gave. Like the ReLU, it need pass no gradient at 0."""
    expect_rows("h", h, g.num_nodes, "nodes")
    kernel = fused_implementation("max_of_rectified", g.backend, h)
    if kernel and (result := kernel(g, h)) is not None:
        return result
    return propagate(g, h, reduce="max")
