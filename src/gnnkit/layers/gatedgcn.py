from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


class GatedGCN(Layer):
    """Residual gated graph convolution (Bresson and Laurent 2017). For an edge j -> i:

    e_ij' = C e_ij + D h_j + E h_i
    h_i'  = A h_i + sum_j sigmoid(e_ij') * B h_j / (sum_j sigmoid(e_ij') + 1e-6)
    """

    updates_edges = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.own, self.message = Linear(ctx.d_in, ctx.d_out), Linear(ctx.d_in, ctx.d_out)
        self.from_edge = Linear(ctx.d_edge, ctx.d_out)
        self.from_src, self.from_dst = Linear(ctx.d_in, ctx.d_out), Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        assert e is not None
        # C's bias joins a node term, which spares a pass over the edges.
        at_edge = ops.linear(e, self.from_edge.weight, backend=g.backend)
        at_dst = self.from_dst(h) + self.from_edge.bias
        gated, scores = ops.gated_mean(g, self.message(h), self.from_src(h), at_dst, at_edge)
        return self.own(h) + gated, scores
