from torch import nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.models.flat_inputs import FlatInputs
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.nn import Dropout, Linear


class Fingerprint(Network):
    """y = Lin(ReLU(Lin(sum_i x_i))): it counts the node types and sees no edges (Errica et al. 2020)."""

    accepts_padding = True

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        self.readout = plan.settings.readout
        self.inputs = FlatInputs(plan.schema, plan.settings.input_dropout)
        self.head = nn.Sequential(
            Linear(self.inputs.width, plan.width),
            nn.ReLU(),
            Dropout(plan.settings.dropout),
            Linear(plan.width, plan.outputs["graph"]),
        )

    def forward(self, g: Graph) -> Output:
        return Output({"graph": self.head(ops.pool(g, self.inputs(g), self.readout))})

    def first_layer(self) -> nn.Module:
        return self.head[0]
