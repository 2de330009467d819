from torch import Tensor, nn

from gnnkit.core.errors import no_effect
from gnnkit.core.spec import Count
from gnnkit.data.schema import Level
from gnnkit.graph import Graph
from gnnkit.models.heads import make_head
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.nn import MLP, Dropout
from gnnkit.nn.set2set import Set2Set

_USUAL_STEPS = 3


class MPNN(ReadsInputs):
    """One layer, applied `model.layers` times; graphs are read out by Set2Set (Gilmer et al. 2017)."""

    accepts_padding = True

    def __init__(self, plan: Blueprint, *, readout_steps: Count = _USUAL_STEPS) -> None:
        super().__init__(plan)
        if "graph" not in plan.outputs and readout_steps != _USUAL_STEPS:
            raise no_effect("model.args.readout_steps", ": there are no graph targets")
        width, self.rounds, self.readout_steps = plan.width, plan.settings.layers, readout_steps
        self.layer = plan.make_layer(plan.context(width, width, d_edge=self.d_edge))
        self.dropout = Dropout(plan.settings.dropout)
        self.readout = Set2Set(width) if "graph" in plan.outputs else None
        self.heads = nn.ModuleDict(
            {
                level: MLP(2 * width, count, hidden=width, batch_norm=False)
                if level == "graph"
                else make_head("mlp", level, width, count, "sum")
                for level, count in plan.outputs.items()
            }
        )
        self.levels = list(plan.outputs)

    def forward(self, g: Graph) -> Output:
        h, e = self.encode(g)
        for _ in range(self.rounds):
            h = self.dropout(self.layer(g, h, e)[0])
        levels: dict[Level, Tensor] = {
            level: self.heads[level](g, h) for level in self.levels if level != "graph"
        }
        if self.readout is not None:
            levels["graph"] = self.heads["graph"](self.readout(g, h, self.readout_steps))
        return Output(levels)

    def first_layer(self) -> nn.Module:
        return self.layer
