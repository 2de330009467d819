"""Three layers as a user would write them with `gnnkit.ops`. The first is that of docs/own-layer.md."""

import torch
from torch import Tensor, nn

from gnnkit import Graph, Layer, ops
from gnnkit.nn import Context

States = tuple[Tensor, Tensor | None]


class Own(Layer):
    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.gate = nn.Linear(ctx.d_in, 1)
        self.mix = nn.Linear(2 * ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> States:
        difference = ops.gather_src(g, h) - ops.gather_dst(g, h)
        heard = ops.propagate(g, h, weight=self.gate(difference).sigmoid())
        return self.mix(torch.cat([h, heard], dim=1)), e


class Gate(Layer):
    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * ctx.d_in, ctx.d_in)
        self.out = nn.Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> States:
        h_i, h_j = ops.gather_dst(g, h), ops.gather_src(g, h)
        messages = self.gate(torch.cat([h_i, h_j], dim=1)).sigmoid() * h_j
        return self.out(ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1)), e


class EdgeMLP(Layer):
    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(2 * ctx.d_in, ctx.d_out), nn.ReLU(), nn.Linear(ctx.d_out, ctx.d_out)
        )

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> States:
        messages = self.mlp(torch.cat([ops.gather_dst(g, h), ops.gather_src(g, h)], dim=1))
        return ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1), e
