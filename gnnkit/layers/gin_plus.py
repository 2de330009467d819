from dataclasses import replace

from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.layers._edge_messages import EdgeMessages
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.feed_forward import NormedFeedForward


class GINPlus(Layer):
    """x_i = h_i + dropout(ReLU(Lin(ReLU(Lin(h_i + sum_j ReLU(h_j + e_ij))))))  (Luo et al. 2025).

    Then, with `feed_forward`, h' = BN(y + FeedForward(y)) for y = BN(x). `model.activation` replaces the two
    outer ReLUs. With `linear_end` the last goes, and dropout follows the other, as in Toenshoff et al.
    """

    owns_tail = True
    reads_edge_table = True
    accepts_padding = True

    def __init__(self, ctx: Context, *, feed_forward: bool = True, linear_end: bool = False) -> None:
        super().__init__()
        self.ctx, self.messages = ctx, EdgeMessages(ctx, ctx.d_in)
        self.first, self.second = Linear(ctx.d_in, ctx.d_out), Linear(ctx.d_out, ctx.d_out)
        unnormed = replace(ctx, batch_norm=False)
        self.between = Tail(replace(unnormed, size_norm=False, dropout=ctx.dropout if linear_end else 0.0))
        self.tail = Tail(replace(unnormed, activation="none") if linear_end else unnormed)
        self.feed_forward = NormedFeedForward(ctx) if feed_forward else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        inner = self.between(g, self.first(h + self.messages(g, h, e)))
        h = self.ctx.join(h, self.tail(g, self.second(inner)))
        return h if self.feed_forward is None else self.feed_forward(g, h), e
