from typing import Literal

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import MLP, Context, Layer


class GIN(Layer):
    """h_i' = MLP((1 + eps) h_i + sum_j h_j)  (Xu et al. 2019).

    The MLP has `depth` maps. The batch norm between them follows `inner_norm`, not the stack's setting.
    `reduce` puts the mean or the max of the neighbours in place of their sum, as the paper's ablation does.
    """

    accepts_padding = True

    def __init__(
        self,
        ctx: Context,
        *,
        depth: Count = 2,
        eps: float = 0.0,
        learn_eps: bool = True,
        inner_norm: bool = True,
        reduce: Literal["sum", "mean", "max"] = "sum",
    ) -> None:
        super().__init__()
        self.reduce = reduce
        self.eps = nn.Parameter(torch.tensor(eps)) if learn_eps else eps
        self.mlp = MLP(ctx.d_in, ctx.d_out, depth, batch_norm=inner_norm)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if self.reduce == "sum":
            joined = ops.sum_with_own(g, h, 1 + self.eps)
        else:
            joined = (1 + self.eps) * h + ops.propagate(g, h, reduce=self.reduce)
        return self.mlp(joined, g.node_mask), e
