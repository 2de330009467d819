from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, Tail


class GatedNodeLinear(Layer):
    """h_i' = ReLU(Lin(h_i)), and at the end h_i <- sigmoid(Lin(h_i)) * h_i  (Dwivedi et al. 2020)."""

    owns_tail = True
    accepts_padding = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx = ctx
        self.linear, self.tail = Linear(ctx.d_in, ctx.d_out), Tail(ctx)
        self.gate = Linear(ctx.d_out, ctx.d_out) if ctx.is_last else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h = self.tail(g, self.linear(h), self.ctx.skip(h))
        return h if self.gate is None else self.gate(h).sigmoid() * h, e
