from collections.abc import Sequence

import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.encoders import NO_FACTORS, StateFactors, narrowed


class GatedGCN(Layer):
    """Residual gated graph convolution (Bresson and Laurent 2017). For an edge j -> i:

    e_ij' = C e_ij + D h_j + E h_i
    h_i'  = A h_i + sum_j sigmoid(e_ij') * B h_j / (sum_j sigmoid(e_ij') + 1e-6)
    """

    updates_edges = True
    accepts_padding = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.own, self.message = Linear(ctx.d_in, ctx.d_out), Linear(ctx.d_in, ctx.d_out)
        self.from_edge = Linear(ctx.d_edge, ctx.d_out)
        self.from_src, self.from_dst = Linear(ctx.d_in, ctx.d_out), Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        assert e is not None
        return self.update(g, h, e, None, NO_FACTORS)

    def with_tails(
        self, g: Graph, h: Tensor, e: Tensor | None, tails: Sequence[Tail], factors: StateFactors
    ) -> tuple[Tensor, Tensor | None]:
        assert e is not None
        (tail, edge_tail), ctx = tails, tails[0].ctx
        # No head reads the last edge state.
        after = None if ctx.is_last else edge_tail.arguments(g, h.dtype, ctx.skip(e))
        z, e = self.update(g, h, e, after, factors)
        # First, so that it draws what the plain route draws.
        e = e if after is None else edge_tail.dropped(g, e)
        return tail(g, z, ctx.skip(h)), e

    def update(
        self, g: Graph, h: Tensor, e: Tensor, edge_tail: ops.TailArguments | None, factors: StateFactors
    ) -> tuple[Tensor, Tensor]:
        # One product gives all four node terms. C's bias joins the last, which spares a pass over the edges.
        maps = self.own, self.message, self.from_src, self.from_dst
        bias = torch.cat([*(each.bias for each in maps[:3]), self.from_dst.bias + self.from_edge.bias])
        weight = torch.cat([each.weight for each in maps])
        terms = ops.linear(*narrowed(h, weight, factors.node), bias, backend=g.backend)
        return ops.gated_update(g, terms, *narrowed(e, self.from_edge.weight, factors.edge), edge_tail)
