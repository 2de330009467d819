import torch
from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, normalised_sum
from gnnkit.nn import Context, Layer, Linear


class GraphSNNGCN(Layer):
    """h_i' = b + W (gamma M'_ii h_i + sum_j M'_ij h_j)  (Wijesinghe and Wang 2022).

    M' is GraphSNN's M, normalised at both ends; both are in `_graphsnn`.
    """

    def __init__(self, ctx: Context, *, lambda_: Exponent = 1.0) -> None:
        super().__init__()
        self.lambda_ = lambda_
        self.gamma = nn.Parameter(torch.tensor(0.21))
        self.linear = Linear(ctx.d_in, ctx.d_out, bias=False)
        self.bias = nn.Parameter(torch.empty(ctx.d_out))
        bound = 0.9 / ctx.d_out**0.5
        for each in (self.linear.weight, self.bias):
            nn.init.uniform_(each, -bound, bound)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return normalised_sum(g, self.linear(h), self.gamma, self.lambda_) + self.bias, e
