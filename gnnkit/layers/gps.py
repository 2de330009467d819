from dataclasses import replace
from typing import Literal

from torch import Tensor, nn

from gnnkit.core.spec import Count, Fraction
from gnnkit.graph import Graph
from gnnkit.layers._edge_messages import EdgeMessages
from gnnkit.layers.gatedgcn_plus import GatedRound
from gnnkit.nn import MLP, Context, Dropout, Layer, Linear, Tail
from gnnkit.nn.attention import SelfAttention
from gnnkit.nn.feed_forward import FeedForward


class GINERound(nn.Module):
    """h_i + dropout(MLP(h_i + sum_j ReLU(h_j + e_ij)))  (Hu et al. 2020)."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx, self.dropout = ctx, Dropout(ctx.dropout)
        self.messages = EdgeMessages(ctx, ctx.d_out)
        self.mlp = MLP(ctx.d_out, ctx.d_out, batch_norm=False)

    def forward(self, g: Graph, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        total = self.messages(g, h, e)
        return self.dropout(self.mlp(h + total), self.ctx.skip(h)), e


class GPS(Layer):
    """Message passing beside attention over the whole graph (Rampasek et al. 2022):

    x  = BN(h + local(h, e)) + BN(h + SelfAttention(h))
    h' = BN(x + FeedForward(x))
    """

    owns_tail = True
    updates_edges = True
    accepts_padding = False  # attention takes its shapes from the graphs' sizes

    def __init__(
        self,
        ctx: Context,
        *,
        local: Literal["gine", "gatedgcn"] = "gine",
        heads: Count = 4,
        attention_dropout: Fraction = 0.5,
    ) -> None:
        super().__init__()
        self.fit_nodes, self.fit_edges = (
            nn.Identity() if width == ctx.d_out else Linear(width, ctx.d_out)
            for width in (ctx.d_in, ctx.d_edge)
        )
        self.ctx = ctx = replace(ctx, d_in=ctx.d_out, d_edge=ctx.d_out)
        self.local = GINERound(ctx) if local == "gine" else GatedRound(ctx)
        self.attention = SelfAttention(ctx, 1 if ctx.gives_logits else heads, attention_dropout)
        self.dropout = Dropout(ctx.dropout)
        norms = replace(ctx, activation="none", dropout=0.0)
        self.local_norms, self.attention_norms = Tail(norms), Tail(norms)
        self.feed_forward = FeedForward(ctx)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h = self.fit_nodes(h)
        near, e = self.local(g, h, self.fit_edges(e))
        far = self.dropout(self.attention(g, h), self.ctx.skip(h))
        return self.feed_forward(g, self.attention_norms(g, far, self.local_norms(g, near))), e
