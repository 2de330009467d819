"""ReLU(h_j + e_ij), the message of Hu et al.'s layers and of those that followed them."""

from dataclasses import replace

from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Linear, Tail
from gnnkit.nn.edge_table import table_rows
from gnnkit.ops.lazy.built_in import fused_on_cpu


class EdgeMessages(nn.Module):
    """The sum of each node's messages. Without edge features they are ReLU(h_j).

    `e` goes through a linear map if it is not `width` wide, or with `own_map`. On one-hot categories that map
    is a table of embeddings.
    """

    def __init__(self, ctx: Context, width: int, *, own_map: bool = False) -> None:
        super().__init__()
        self.sizes = ctx.edge_sizes
        mapped = ctx.d_edge and (own_map or ctx.d_edge != width)
        self.map = Linear(ctx.d_edge, width, bias=False) if mapped else None
        if self.map is not None:
            nn.init.xavier_uniform_(self.map.weight)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None, weight: Tensor | None = None) -> Tensor:
        """`weight` has a factor for each edge's message."""
        if e is None:
            return ops.propagate(g, h.relu(), weight=weight)
        e = e if self.map is None else self.map(e)
        rows = table_rows(g, self.sizes)
        if weight is None:
            return ops.rectified_sum(g, h, e, rows)
        return self._weighted(g, h, e, rows, weight)

    @fused_on_cpu
    def _weighted(self, g: Graph, h: Tensor, e: Tensor, rows: Tensor | None, weight: Tensor) -> Tensor:
        e = e if rows is None else ops.lookup(e, rows, backend=g.backend)
        messages = weight[:, None] * (ops.gather_src(g, h) + e).relu()
        return ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1)


def ogb_tail(ctx: Context) -> Tail:
    """The stack's, but with no activation after the last layer."""
    return Tail(replace(ctx, activation="none") if ctx.is_last else ctx)
