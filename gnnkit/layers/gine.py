import torch
from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.layers._edge_messages import EdgeMessages, ogb_tail
from gnnkit.nn import MLP, Context, Layer


class GINE(Layer):
    """h_i' = MLP((1 + eps) h_i + sum_j ReLU(h_j + e_ij))  (Hu et al. 2020).

    Each layer embeds the edges anew, and the MLP is twice as wide inside.
    """

    owns_tail = True
    embeds_edges = True
    reads_edge_table = True
    accepts_padding = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx, self.eps = ctx, nn.Parameter(torch.zeros(()))
        self.messages = EdgeMessages(ctx, ctx.d_in, own_map=True)
        self.mlp = MLP(ctx.d_in, ctx.d_out, hidden=2 * ctx.d_out, batch_norm=ctx.batch_norm)
        self.tail = ogb_tail(ctx)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        joined = torch.addcmul(self.messages(g, h, e), h, 1 + self.eps)
        return self.tail(g, self.mlp(joined, g.node_mask), self.ctx.skip(h)), e
