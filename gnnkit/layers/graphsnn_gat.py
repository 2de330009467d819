import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, normalised_sum
from gnnkit.nn import Context, Dropout, Layer, Linear, UnsuitableWidth


class GraphSNNGAT(Layer):
    """Attention over the output of GraphSNN-GCN (Wijesinghe and Wang 2022). For each head:

        u_i = b + W (gamma M'_ii h_i + sum_j M'_ij h_j)
        h_i' = sum_j alpha_ij u_j,  alpha_ij = softmax over j of ELU(a . [u_j, u_i] + c)

    M' is in `_graphsnn`. A node attends to itself too, and dropout also acts on alpha.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, lambda_: Exponent = 1.0, heads: Count = 8) -> None:
        super().__init__()
        UnsuitableWidth.unless_divided(ctx.d_out, heads)
        self.lambda_, self.shape = lambda_, (heads, ctx.d_out // heads)
        self.gamma = nn.Parameter(torch.full((heads, 1), 0.6))
        self.linear = Linear(ctx.d_in, ctx.d_out, bias=False)
        self.bias = nn.Parameter(torch.zeros(ctx.d_out))
        self.for_src = nn.Parameter(torch.empty(self.shape))
        self.for_dst = nn.Parameter(torch.empty(self.shape))
        self.score_bias = nn.Parameter(torch.zeros(heads))
        self.dropout = Dropout(ctx.dropout)
        for weight in (self.linear.weight, self.for_src, self.for_dst):
            nn.init.xavier_normal_(weight)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        gamma = self.gamma.expand(self.shape).flatten()
        u = (normalised_sum(g, self.linear(h), gamma, self.lambda_) + self.bias).unflatten(1, self.shape)
        at_src, at_dst = (u * self.for_src).sum(2), (u * self.for_dst).sum(2) + self.score_bias
        along = functional.elu(ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst))
        own = functional.elu(at_src + at_dst)
        with torch.no_grad():
            highest = ops.aggregate(g, None, ["max"], at_edge=along).squeeze(1).maximum(own)
        along, own = (along - ops.gather_dst(g, highest)).exp(), (own - highest).exp()
        total = ops.aggregate(g, None, ["sum"], at_edge=along).squeeze(1) + own
        z = ops.propagate(g, u, weight=self.dropout(along)) + self.dropout(own)[:, :, None] * u
        return (z / total[:, :, None]).flatten(1), e
