from dataclasses import replace

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Dropout, Layer, Linear, Tail


def _coordinates(g: Graph, dtype: torch.dtype) -> Tensor:
    scale = (g.in_degree[:, None] + 1).to(dtype).rsqrt()
    return torch.cat([ops.gather_src(g, scale), ops.gather_dst(g, scale)], dim=1)


class MoNet(Layer):
    """A mixture of Gaussian kernels (Monti et al. 2017). For an edge j -> i:

        u_ij = tanh(Lin([(deg_j + 1)^-1/2, (deg_i + 1)^-1/2]))
        z_i  = sum_k sum_j exp(-|s_k * (u_ij - mu_k)|^2 / 2) W_k h_j

    The bias comes after the norms, the activation and the residual.
    """

    owns_tail = True
    accepts_padding = True

    def __init__(self, ctx: Context, *, kernels: Count = 3) -> None:
        super().__init__()
        self.ctx, self.place = ctx, Linear(2, 2)
        self.centres = nn.Parameter(0.1 * torch.randn(kernels, 2))
        self.sharpness = nn.Parameter(torch.ones(kernels, 2))
        self.linear = Linear(ctx.d_in, kernels * ctx.d_out, bias=False)
        nn.init.xavier_normal_(self.linear.weight, gain=nn.init.calculate_gain("relu"))
        self.tail = Tail(replace(ctx, dropout=0.0))
        self.bias, self.dropout = nn.Parameter(torch.zeros(ctx.d_out)), Dropout(ctx.dropout)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        u = self.place(g.derived(_coordinates, h.dtype)).tanh()
        weight = (-0.5 * (self.sharpness * (u[:, None] - self.centres)).square().sum(2)).exp()
        z = ops.propagate(g, self.linear(h), weight=weight).unflatten(1, (len(self.centres), -1)).sum(1)
        return self.dropout(self.tail(g, z, self.ctx.skip(h)) + self.bias), e
