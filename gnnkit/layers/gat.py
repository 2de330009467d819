import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Count, Fraction, NonNegative
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, UnsuitableWidth
from gnnkit.nn.adjacency import with_self_loops


class GAT(Layer):
    """Graph attention (Velickovic et al. 2018). For each head, with u = W h:

        h_i' = sum_j alpha_ij u_j,  alpha_ij = softmax over j of LeakyReLU(a . [u_j, u_i])

    The heads are concatenated, and the last layer of a stack has one. Dropout also acts on alpha, at the
    rate `attention_dropout` if that is given.
    """

    accepts_padding = True

    def __init__(
        self,
        ctx: Context,
        *,
        heads: Count = 8,
        slope: NonNegative = 0.2,
        self_loops: bool = False,
        attention_dropout: Fraction | None = None,
    ) -> None:
        super().__init__()
        heads = 1 if ctx.is_last else heads
        UnsuitableWidth.unless_divided(ctx.d_out, heads)
        self.slope, self.self_loops = slope, self_loops
        self.dropout = ctx.dropout if attention_dropout is None else attention_dropout
        self.linear = Linear(ctx.d_in, ctx.d_out, bias=False)
        self.for_src = nn.Parameter(torch.empty(1, heads, ctx.d_out // heads))
        self.for_dst = nn.Parameter(torch.empty(1, heads, ctx.d_out // heads))
        for weight in (self.linear.weight, self.for_src, self.for_dst):
            nn.init.xavier_normal_(weight, gain=nn.init.calculate_gain("relu"))

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        g, u = g.derived(with_self_loops) if self.self_loops else g, self.linear(h)
        # One product gives both ends' scores for every head.
        scoring = torch.cat([torch.block_diag(*each[0]) for each in (self.for_src, self.for_dst)])
        at_src, at_dst = ops.linear(u, scoring, backend=g.backend).chunk(2, dim=1)
        if not (self.training and self.dropout):
            return ops.attend(g, u, at_src, at_dst, self.slope), e
        scores = functional.leaky_relu(ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst), self.slope)
        return ops.propagate(g, u, weight=functional.dropout(ops.edge_softmax(g, scores), self.dropout)), e
