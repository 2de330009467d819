"""A whole model: one update, repeated with shared weights, between the baselines' own input maps and head.

gnnkit train --model examples/whole_model.py:Recurrent --dataset zinc --params 100k --set model.layers=8
"""

from torch import Tensor, nn

from gnnkit import Graph, Model, ModelContext, ops


class Recurrent(Model):
    def __init__(self, ctx: ModelContext, *, settle: float = 0.01) -> None:  # ctx.width is fitted to --params
        super().__init__()
        self.rounds, self.settle = ctx.layers, settle
        self.encode = ctx.encoder()
        self.update = nn.GRUCell(ctx.width, ctx.width)
        self.head = ctx.head(ctx.width)

    def forward(self, g: Graph) -> Tensor:
        h, _ = self.encode(g)
        for _ in range(self.rounds):
            before, h = h, self.update(ops.propagate(g, h), h)
        self.add_loss("last change", self.settle * (h - before).square().mean())
        return self.head(g, h)
