"""GINE's sum."""

from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.ops.dense import lookup
from gnnkit.ops.dispatch import fused_implementation
from gnnkit.ops.messages import aggregate, check_messages, gather_src


def rectified_sum(g: Graph, h: Tensor, at_edge: Tensor, edge_rows: Tensor | None = None) -> Tensor:
    """out_i = sum_j ReLU(h_j + at_edge_ij). With `edge_rows`, `at_edge` is a table, as in `aggregate`."""
    check_messages(g, ["sum"], h, None, at_edge, edge_rows)
    on_cpu_kernels = h.is_cpu and g.backend == "auto" and fused_implementation("aggregate", g.backend, h)
    is_stored = type(at_edge) in (Tensor, nn.Parameter)  # a lazy one gets a generated kernel
    if on_cpu_kernels and is_stored and at_edge.dtype == h.dtype:
        from gnnkit.ops.fusion.rectified_loops import RectifiedSum  # numba is slow to import

        return RectifiedSum.apply(g, h.contiguous(), at_edge.contiguous(), edge_rows)
    at_edge = at_edge if edge_rows is None else lookup(at_edge, edge_rows, backend=g.backend)
    return aggregate(g, None, ["sum"], at_edge=(gather_src(g, h) + at_edge).relu()).squeeze(1)
