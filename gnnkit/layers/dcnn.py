import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


def _damping(g: Graph, dtype: torch.dtype) -> Tensor:
    return 1 / (g.out_degree + 1).to(dtype)


class DCNN(Layer):
    """H' = Lin([tanh(w_t * S^t H) for t = 0..hops])  (Atwood and Towsley 2016).

    S_ij = A_ij / (outdeg_j + 1). Without `squash`, H' = Lin([S^t H for t = 0..hops])  (Liao et al. 2019).
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, hops: Count = 3, squash: bool = True) -> None:
        super().__init__()
        self.hops, self.linear = hops, Linear((hops + 1) * ctx.d_in, ctx.d_out)
        self.gains = nn.Parameter(torch.ones(hops + 1, ctx.d_in)) if squash else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        damping, weights = g.derived(_damping, h.dtype), self.linear.weight.chunk(self.hops + 1, dim=1)
        if self.gains is None:
            # By Horner's rule the weights go first, so wide inputs never travel along the edges.
            *nearer, z = ops.linear(h, torch.cat(weights), backend=g.backend).chunk(self.hops + 1, dim=1)
            for term in reversed(nearer):
                z = term + ops.propagate(g, z, src_scale=damping)
            return z + self.linear.bias, e
        z = self.linear.bias
        for hop, (gain, weight) in enumerate(zip(self.gains, weights, strict=True)):
            h = ops.propagate(g, h, src_scale=damping) if hop else h
            z = ops.linear((gain * h).tanh_(), weight, z, backend=g.backend)
        return z, e
