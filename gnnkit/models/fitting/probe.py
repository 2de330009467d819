"""The supervised half of a model whose node vectors are learned without the targets."""

from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.heads import make_head
from gnnkit.models.network import Blueprint, Output


class Probe(nn.Module):
    """A head on unit vectors for each level of targets. The linear one is logistic, or linear, regression."""

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        settings = plan.settings
        if settings.head not in ("linear", "mlp"):
            raise InputError(
                f"on fixed node vectors, model.head is 'linear' or 'mlp', not {settings.head!r}",
                about="model.head",
            )
        self.levels = list(plan.outputs)
        self.heads = nn.ModuleList(
            make_head(settings.head, level, plan.width, count, settings.readout, settings.dropout)
            for level, count in plan.outputs.items()
        )

    def forward(self, g: Graph, vectors: Tensor) -> Output:
        h = vectors * vectors.shape[1] ** 0.5  # entries of about 1 suit the usual rates and decays
        return Output({level: head(g, h) for level, head in zip(self.levels, self.heads, strict=True)})
