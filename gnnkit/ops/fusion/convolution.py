"""The whole of a GCN block."""

from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.dense import check_tail, linear, through_tail
from gnnkit.ops.dispatch import expect_rows, fused_implementation
from gnnkit.ops.messages import propagate
from gnnkit.ops.reference import TailArguments


def convolve(
    g: Graph,
    h: Tensor,
    src_scale: Tensor,
    dst_scale: Tensor,
    weight: Tensor,
    bias: Tensor,
    tail: TailArguments,
) -> Tensor:
    """`propagate` with these scales, `linear` and `batch_norm`, in turn."""
    expect_rows("h", h, g.num_nodes, "nodes")
    check_tail((*h.shape[:-1], weight.shape[0]), tail)
    kernel = fused_implementation("convolve", g.backend, h)
    if kernel and (result := kernel(g, h, src_scale, dst_scale, weight, bias, tail)) is not None:
        return result
    summed = propagate(g, h, src_scale=src_scale, dst_scale=dst_scale)
    return through_tail(linear(summed, weight, bias, backend=g.backend), tail, g.backend)
