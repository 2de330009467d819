from torch import Tensor

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear
from gnnkit.nn.adjacency import smoothing


class SGC(Layer):
    """H' = Lin(P^hops H), where P is the symmetric normalisation of A + I  (Wu et al. 2019)."""

    accepts_padding = True

    def __init__(self, ctx: Context, *, hops: Count = 2) -> None:
        super().__init__()
        self.hops, self.linear = hops, Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        # The map goes first, so that wide inputs never travel along the edges.
        z, smooth = ops.linear(h, self.linear.weight, backend=g.backend), g.derived(smoothing, h.dtype)
        for _ in range(self.hops):
            z = smooth(z)
        return z + self.linear.bias, e
