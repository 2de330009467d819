from dataclasses import replace

import torch
from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.layers._edge_messages import EdgeMessages
from gnnkit.layers.gcn import GCN
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.feed_forward import NormedFeedForward


class RectifiedSum(nn.Module):
    """b + sum_j ReLU(W h_j + e_ij)."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.linear, self.messages = Linear(ctx.d_in, ctx.d_out, bias=False), EdgeMessages(ctx, ctx.d_out)
        self.bias = nn.Parameter(torch.zeros(ctx.d_out))

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.messages(g, self.linear(h), e).add_(self.bias), e


class GCNPlus(Layer):
    """x_i = h_i + dropout(activation(BN(b + sum_j ReLU(W h_j + e_ij))))  (Luo et al. 2025).

    Then, with `feed_forward`, h' = BN(y + FeedForward(y)) for y = BN(x). With `symmetric`, Kipf and Welling's
    convolution takes the place of the sum, and reads no edge features. `norm` is the first BN.
    """

    owns_tail = True
    reads_edge_table = True
    accepts_padding = True

    def __init__(
        self, ctx: Context, *, feed_forward: bool = True, symmetric: bool = False, norm: bool = True
    ) -> None:
        super().__init__()
        if symmetric and ctx.d_edge:
            raise InputError(
                "with model.args.symmetric, the layer reads no edge features; set model.edge_features=false",
                about=("model.args.symmetric", "model.edge_features"),
            )
        self.ctx, self.convolution = ctx, GCN(ctx, self_loops=True) if symmetric else RectifiedSum(ctx)
        self.tail = Tail(replace(ctx, batch_norm=ctx.batch_norm and norm))
        self.feed_forward = NormedFeedForward(ctx) if feed_forward else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h = self.ctx.join(h, self.tail(g, self.convolution(g, h, e)[0]))
        return h if self.feed_forward is None else self.feed_forward(g, h), e
