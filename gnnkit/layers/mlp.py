from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


class NodeLinear(Layer):
    """h_i' = Lin(h_i): the baseline that sees no edges (Dwivedi et al. 2020)."""

    accepts_padding = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.linear = Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.linear(h), e
