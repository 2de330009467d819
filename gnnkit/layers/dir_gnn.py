from typing import Annotated

from msgspec import Meta
from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


class DirGNN(Layer):
    """GraphSAGE with a map for each direction of an edge (Rossi et al. 2023):

    h_i' = Lin(h_i) + (1 - alpha) Lin(mean over j -> i of h_j) + alpha Lin(mean over i -> j of h_j)
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, alpha: Annotated[float, Meta(ge=0, le=1)] = 0.5) -> None:
        super().__init__()
        self.alpha = alpha
        self.own, self.senders, self.receivers = (Linear(ctx.d_in, ctx.d_out) for _ in range(3))

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        along = self.senders(ops.propagate(g, h, reduce="mean"))
        against = self.receivers(ops.propagate(g.reversed, h, reduce="mean"))
        return self.own(h) + (1 - self.alpha) * along + self.alpha * against, e
