"""The ends of the stack, for networks that have another middle."""

from torch import Tensor

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Output


class Headed(ReadsInputs):
    """`encode` gives the first states, and `predict` reads the last ones."""

    def add_heads(self, plan: ModelContext, width: int, kinds: tuple[str, ...] = ("linear", "mlp")) -> None:
        if (kind := plan.settings.head) not in kinds:
            cause = f"in this network, model.head is {' or '.join(map(repr, kinds))}, not {kind!r}"
            raise InputError(cause, about="model.head")
        self.levels, self.head = list(plan.outputs), plan.head(width)

    def predict(self, g: Graph, h: Tensor) -> Output:
        found = self.head(g, h)
        return Output(found if isinstance(found, dict) else {self.levels[0]: found})
