"""ReLU(h_j + e_ij), the message of Hu et al.'s layers and of those that followed them."""

from dataclasses import replace

from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Linear, Tail


class EdgeMessages(nn.Module):
    """A row for each edge j -> i. Without edge features it is ReLU(h_j).

    `e` goes through a linear map if it is not `width` wide, or with `own_map`. On one-hot categories that map
    is a table of embeddings.
    """

    def __init__(self, ctx: Context, width: int, *, own_map: bool = False) -> None:
        super().__init__()
        mapped = ctx.d_edge and (own_map or ctx.d_edge != width)
        self.map = Linear(ctx.d_edge, width, bias=False) if mapped else None
        if self.map is not None:
            nn.init.xavier_uniform_(self.map.weight)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> Tensor:
        at_src = ops.gather_src(g, h)
        if e is None:
            return at_src.relu_()
        if self.map is None:
            return at_src.add_(e).relu_()
        return ops.linear(e, self.map.weight, at_src, backend=g.backend).relu_()


def summed(g: Graph, messages: Tensor) -> Tensor:
    return ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1)


def ogb_tail(ctx: Context) -> Tail:
    """The stack's, but with no activation after the last layer."""
    return Tail(replace(ctx, activation="none") if ctx.is_last else ctx)
