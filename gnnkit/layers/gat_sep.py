import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, UnsuitableWidth


class SeparatedGAT(Layer):
    """h_i' = Lin([u_i, sum_j alpha_ij u_j]),  u = Lin(h)  (Platonov et al. 2023).

    alpha_ij = softmax over j of LeakyReLU(a . u_j + b . u_i + c), where each head's a and b read all of u.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, heads: Count = 8) -> None:
        super().__init__()
        UnsuitableWidth.unless_divided(ctx.d_out, heads)
        self.inner, self.outer = Linear(ctx.d_in, ctx.d_out), Linear(2 * ctx.d_out, ctx.d_out)
        self.for_src, self.for_dst = Linear(ctx.d_out, heads), Linear(ctx.d_out, heads, bias=False)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        u = self.inner(h)
        return self.outer(torch.cat([u, ops.attend(g, u, self.for_src(u), self.for_dst(u))], dim=1)), e
