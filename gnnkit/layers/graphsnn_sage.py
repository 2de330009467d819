import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, coefficients
from gnnkit.nn import Context, Layer, Linear


class GraphSNNSage(Layer):
    """h_i' = W [mean_j M_ij h_j, gamma M_ii h_i]  (Wijesinghe and Wang 2022).

    M is in `_graphsnn`.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, lambda_: Exponent = 1.0) -> None:
        super().__init__()
        self.lambda_ = lambda_
        self.gamma = nn.Parameter(torch.tensor(0.0397))
        # W's two halves come first, so that wide inputs never travel along the edges.
        self.halves = Linear(ctx.d_in, 2 * ctx.d_out, bias=False)
        nn.init.xavier_uniform_(self.halves.weight)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        along, own = coefficients(g, self.lambda_, h.dtype)
        sent, kept = self.halves(h).chunk(2, dim=1)
        return ops.propagate(g, sent, reduce="mean", weight=along).addcmul(self.gamma * own, kept), e
