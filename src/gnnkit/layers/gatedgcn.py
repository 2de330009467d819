import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.encoders import Factors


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

    def forward(
        self,
        g: Graph,
        h: Tensor,
        e: Tensor | None,
        edge_tail: Tail | None = None,
        e_factors: Factors | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """The stack spares time and memory with `edge_tail`, to put e' through, and narrow `e_factors`."""
        assert e is not None
        # One product gives all four node terms. C's bias joins the last, which spares a pass over the edges.
        maps = self.own, self.message, self.from_src, self.from_dst
        bias = torch.cat([*(each.bias for each in maps[:3]), self.from_dst.bias + self.from_edge.bias])
        terms = ops.linear(h, torch.cat([each.weight for each in maps]), bias, backend=g.backend)
        weight = self.from_edge.weight
        edge_term = (e, weight) if e_factors is None else (e_factors.inputs, weight @ e_factors.weight)
        if edge_tail is None:
            return ops.gated_update(g, terms, *edge_term)
        h, e = ops.gated_update(g, terms, *edge_term, edge_tail.for_edges(g, e))
        return h, edge_tail.dropped(e)
