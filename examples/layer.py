"""One round of message passing. gnnkit stacks it, and adds the input maps, norms, residuals and head.

gnnkit train --model examples/layer.py:Contrast --dataset zinc --set model.virtual_node=true --params 100k
"""

import torch
from torch import Tensor, nn

from gnnkit import Context, Graph, Layer, ops


class Contrast(Layer):
    """h_i' = W [h_i, sum_j h_j, max_j h_j - h_i]"""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.mix = nn.Linear(3 * ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        total, largest = ops.aggregate(g, h, ["sum", "max"]).unbind(1)
        return self.mix(torch.cat([h, total, largest - h], dim=1)), e
