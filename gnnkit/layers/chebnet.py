import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count, Positive
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


def _inverse_roots(g: Graph, dtype: torch.dtype) -> list[Tensor]:
    return [degree.clamp(min=1).to(dtype).rsqrt() for degree in (g.out_degree, g.in_degree)]


class ChebNet(Layer):
    """H' = b + sum over k < terms of T_k(Q) H W_k  (Defferrard et al. 2016).

    T_k is the k-th Chebyshev polynomial, Q = 2 L / lambda_max - I and L = I - D^-1/2 A D^-1/2.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, terms: Count = 3, lambda_max: Positive = 2.0) -> None:
        super().__init__()
        self.terms, self.stretch = terms, 2 / lambda_max
        self.linear = Linear(ctx.d_in, terms * ctx.d_out, bias=False)
        self.bias = nn.Parameter(torch.zeros(ctx.d_out))
        for weight in self.linear.weight.detach().chunk(terms):
            nn.init.xavier_uniform_(weight)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        # Clenshaw's recurrence applies the weights first, so wide inputs never travel along the edges.
        *lower, z = self.linear(h).chunk(self.terms, dim=1)
        previous: Tensor | float = 0.0
        for k in reversed(range(self.terms - 1)):
            z, previous = lower[k] + (2 if k else 1) * self._times_q(g, z) - previous, z
        return z + self.bias, e

    def _times_q(self, g: Graph, h: Tensor) -> Tensor:
        src_scale, dst_scale = g.derived(_inverse_roots, h.dtype)
        smoothed = ops.propagate(g, h, src_scale=src_scale, dst_scale=dst_scale)
        return (self.stretch - 1) * h - self.stretch * smoothed
