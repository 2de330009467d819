import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, coefficients
from gnnkit.nn import MLP, Context, Layer


class GraphSNNGIN(Layer):
    """h_i' = MLP(gamma M_ii h_i + sum_j M_ij h_j), with GIN's MLP  (Wijesinghe and Wang 2022).

    M is in `_graphsnn`.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, lambda_: Exponent = 1.0, depth: Count = 2) -> None:
        super().__init__()
        self.lambda_ = lambda_
        self.gamma = nn.Parameter(torch.tensor(0.44))
        self.mlp = MLP(ctx.d_in, ctx.d_out, depth)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        along, own = coefficients(g, self.lambda_, h.dtype)
        return self.mlp(ops.propagate(g, h, weight=along).addcmul(self.gamma * own, h), g.node_mask), e
