"""The block that closes a Transformer's layer."""

from dataclasses import replace

from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.nn.layer import Context
from gnnkit.nn.modules import BatchNorm, Dropout, Linear
from gnnkit.ops.reference import ACTIVATIONS


class FeedForward(nn.Module):
    """BN(h + Lin(activation(Lin(h)))), twice as wide inside, with dropout after both maps."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx = ctx
        self.widen, self.narrow = Linear(ctx.d_out, 2 * ctx.d_out), Linear(2 * ctx.d_out, ctx.d_out)
        self.dropout = Dropout(ctx.dropout)
        self.norm = BatchNorm(ctx.d_out) if ctx.batch_norm else None

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        if self.ctx.activation == "relu":
            inner = self.widen(h, relu=True)
        else:
            inner = ACTIVATIONS[self.ctx.activation](self.widen(h))
        h = self.dropout(self.narrow(self.dropout(inner)), self.ctx.skip(h))
        return h if self.norm is None else self.norm(h, g.node_mask)


class NormedFeedForward(FeedForward):
    """The same of BN(h), as Luo et al. have it. Its residual stays where the layers' own are off."""

    def __init__(self, ctx: Context) -> None:
        super().__init__(replace(ctx, residual=True))
        self.first_norm = BatchNorm(ctx.d_out) if ctx.batch_norm else None

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        return super().forward(g, h if self.first_norm is None else self.first_norm(h, g.node_mask))
