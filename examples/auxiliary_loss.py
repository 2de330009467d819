"""A layer with a loss of its own, which the history logs and the report's page draws.

gnnkit train --model examples/auxiliary_loss.py:SparseGates --dataset zinc --set model.args.cost=0.05
"""

from torch import Tensor, nn

from gnnkit import Context, Graph, Layer, masked_mean, ops


class SparseGates(Layer):
    """Each edge has a gate, and an open gate costs something."""

    accepts_padding = True  # so a GPU may capture the step; the loss below leaves the padding out

    def __init__(self, ctx: Context, *, cost: float = 0.01) -> None:
        super().__init__()
        self.cost = cost
        self.gate = nn.Linear(ctx.d_in, 1)
        self.mix = nn.Linear(ctx.d_in, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        gates = self.gate(ops.gather_src(g, h) * ops.gather_dst(g, h)).sigmoid()
        self.add_loss("open gates", self.cost * masked_mean(gates, g.edge_mask))
        return self.mix(h + ops.propagate(g, h, weight=gates)), e
