from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.layers.gatedgcn import GatedGCN
from gnnkit.nn import BatchNorm, Context, Layer, Tail
from gnnkit.nn.encoders import NO_FACTORS
from gnnkit.nn.feed_forward import FeedForward
from gnnkit.ops.dense import through_tail


class GatedRound(nn.Module):
    """GatedGCN, then norms, activation and dropout, and only then the residual; for nodes and edges."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx, self.gated = ctx, GatedGCN(ctx)
        self.tail, self.edge_tail = Tail(ctx), Tail(ctx, "edge")

    def forward(self, g: Graph, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        after = None if self.ctx.is_last else self.edge_tail.arguments(g, h.dtype, None)
        z, scores = self.gated.update(g, h, e, after, NO_FACTORS)
        if after is not None:  # no head reads the last edge state
            e = self.edge_tail.dropped(g, scores, self.ctx.skip(e))
        z = through_tail(z, self.tail.arguments(g, h.dtype, None), g.backend)
        return self.tail.dropped(g, z, self.ctx.skip(h)), e


class GatedGCNPlus(Layer):
    """GatedGCN with a Transformer's trimmings (Luo et al. 2025):

    x  = BN(h + dropout(ReLU(BN(GatedGCN(h, e)))))
    h' = BN(x + FeedForward(x))

    Without `feed_forward`, h' is x before its outer BN.
    """

    owns_tail = True
    updates_edges = True
    accepts_padding = True

    def __init__(self, ctx: Context, *, feed_forward: bool = True) -> None:
        super().__init__()
        self.round = GatedRound(ctx)
        self.norm = BatchNorm(ctx.d_out) if ctx.batch_norm and feed_forward else None
        self.feed_forward = FeedForward(ctx) if feed_forward else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h, e = self.round(g, h, e)
        if self.feed_forward is None:
            return h, e
        return self.feed_forward(g, h if self.norm is None else self.norm(h, g.node_mask)), e
