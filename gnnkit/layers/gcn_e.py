import torch
from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.layers._edge_messages import EdgeMessages, ogb_tail
from gnnkit.nn import Context, Layer, Linear


def _weights(g: Graph, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Of each edge's message, and of each node's own."""
    scale = (g.out_degree + 1).to(dtype).rsqrt()
    return scale.index_select(0, g.src) * scale.index_select(0, g.dst), scale.square()[:, None]


class EdgeGCN(Layer):
    """h_i' = sum_j ReLU(u_j + e_ij) / sqrt(c_i c_j) + ReLU(u_i + r) / c_i  (Hu et al. 2020).

    u = Lin(h), c is the out-degree plus 1, and r is learned. Each layer embeds the edges anew.
    """

    owns_tail = True
    embeds_edges = True
    reads_edge_table = True
    accepts_padding = True

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.ctx, self.linear = ctx, Linear(ctx.d_in, ctx.d_out)
        self.root = nn.Parameter(torch.randn(ctx.d_out))
        self.messages = EdgeMessages(ctx, ctx.d_out, own_map=True)
        self.tail = ogb_tail(ctx)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        u, (of_edge, of_node) = self.linear(h), g.derived(_weights, h.dtype)
        z = torch.addcmul(self.messages(g, u, e, of_edge), of_node, (u + self.root).relu())
        return self.tail(g, z, self.ctx.skip(h)), e
