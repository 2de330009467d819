import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Count, NonNegative
from gnnkit.graph import Graph
from gnnkit.nn import Context, Dropout, Layer, Linear, UnsuitableWidth
from gnnkit.nn.adjacency import with_self_loops
from gnnkit.ops.lazy.built_in import fused_on_cpu


class GATv2(Layer):
    """Attention whose ranking of the neighbours depends on the node (Brody et al. 2022). For each head:

        h_i' = sum_j alpha_ij S h_j,  alpha_ij = softmax over j of a . LeakyReLU(S h_j + T h_i)

    T = S if `tied`. The heads are concatenated, and the last layer has one. Dropout also acts on alpha.
    """

    accepts_padding = True

    def __init__(
        self,
        ctx: Context,
        *,
        heads: Count = 8,
        slope: NonNegative = 0.2,
        tied: bool = True,
        self_loops: bool = True,
    ) -> None:
        super().__init__()
        heads = 1 if ctx.is_last else heads
        UnsuitableWidth.unless_divided(ctx.d_out, heads)
        self.slope, self.self_loops, self.dropout = slope, self_loops, Dropout(ctx.dropout)
        self.for_src = Linear(ctx.d_in, ctx.d_out, bias=False)
        self.for_dst = None if tied else Linear(ctx.d_in, ctx.d_out, bias=False)
        self.scoring = nn.Parameter(torch.empty(1, heads, ctx.d_out // heads))
        for weight in self.parameters():
            nn.init.xavier_normal_(weight, gain=nn.init.calculate_gain("relu"))

    @fused_on_cpu
    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        g = g.derived(with_self_loops) if self.self_loops else g
        at_src = self.for_src(h)
        at_dst = at_src if self.for_dst is None else self.for_dst(h)
        hidden = functional.leaky_relu(ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst), self.slope)
        scores = (hidden.unflatten(1, self.scoring.shape[1:]) * self.scoring).sum(2)
        return ops.propagate(g, at_src, weight=self.dropout(ops.edge_softmax(g, scores))), e
