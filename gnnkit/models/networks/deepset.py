from torch import nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.models.flat_inputs import FlatInputs
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.nn import Dropout, Linear


class DeepSet(Network):
    """y = Lin(ReLU(Lin(sum_i ReLU(Lin(x_i))))): a graph as a set of nodes (Errica et al. 2020)."""

    accepts_padding = True

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        self.readout = plan.settings.readout
        self.inputs = FlatInputs(plan.schema, plan.settings.input_dropout)
        self.each_node = Linear(self.inputs.width, plan.width)
        self.head = nn.Sequential(
            Linear(plan.width, plan.width),
            nn.ReLU(),
            Dropout(plan.settings.dropout),
            Linear(plan.width, plan.outputs["graph"]),
        )

    def forward(self, g: Graph) -> Output:
        h = self.each_node(self.inputs(g)).relu()
        return Output({"graph": self.head(ops.pool(g, h, self.readout))})

    def first_layer(self) -> nn.Module:
        return self.each_node
