from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn

from gnnkit.core.spec import Fraction
from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, normalised_sum
from gnnkit.nn import Context, Dropout, Layer, Linear


class GraphSNNGCN(Layer):
    """h_i' = b + W (gamma M'_ii h_i + sum_j M'_ij h_j)  (Wijesinghe and Wang 2022).

    M' is GraphSNN's M, normalised at both ends; both are in `_graphsnn`. W and b start within
    `gain` / sqrt(outputs) of 0. `first_dropout` follows the first layer, on top of the model's dropout.
    """

    accepts_padding = True

    def __init__(
        self,
        ctx: Context,
        *,
        lambda_: Exponent = 1.0,
        initial_gamma: float = 0.21,
        gain: Annotated[float, Meta(gt=0)] = 0.9,
        first_dropout: Fraction = 0.0,
    ) -> None:
        super().__init__()
        self.lambda_ = lambda_
        self.gamma = nn.Parameter(torch.tensor(float(initial_gamma)))
        self.linear = Linear(ctx.d_in, ctx.d_out, bias=False)
        self.bias = nn.Parameter(torch.empty(ctx.d_out))
        self.dropout = Dropout(first_dropout if ctx.index == 0 and not ctx.gives_logits else 0.0)
        bound = gain / ctx.d_out**0.5
        for each in (self.linear.weight, self.bias):
            nn.init.uniform_(each, -bound, bound)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.dropout(normalised_sum(g, self.linear(h), self.gamma, self.lambda_) + self.bias), e
