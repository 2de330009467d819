"""A plug-in's class as a whole network, with its mistakes explained."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.data.schema import Level
from gnnkit.graph import Graph
from gnnkit.models.arguments import require_arguments
from gnnkit.models.context import ModelContext
from gnnkit.models.network import Model, Network, Output
from gnnkit.models.plugins.fusion import Fusable
from gnnkit.models.plugins.loading import edges_hint, is_lazy, load
from gnnkit.models.plugins.pyg_model import as_model, batch_hint
from gnnkit.nn import Layer, UnsuitableWidth
from gnnkit.plugins.blame import Blame
from gnnkit.plugins.finding import Plugin


class UsersNetwork(Network, Fusable):
    """It holds the user's `Model` and does not subclass it, so that their names cannot clash."""

    model: Model

    def first_layer(self) -> nn.Module:
        return next(self.model.children(), self.model)


def load_network(plugin: Plugin) -> type[Network]:
    return load(plugin, _adapted, _guarded)


def _adapted(cls: type[nn.Module]) -> type[Model]:
    if issubclass(cls, Model):
        return cls
    if issubclass(cls, Layer):
        raise InputError("a Layer has forward(g, h, e); for forward(g), subclass gnnkit.Model")
    if "ctx" in inspect.signature(cls).parameters:
        raise InputError(f"{cls.__name__} takes a ctx, so it must subclass gnnkit.Model")
    return as_model(cls)


def _guarded(model: type[Model], written: type[nn.Module], blame: Blame) -> type[Network]:
    """`written` is the user's class, which `model` is or wraps."""

    class Guarded(UsersNetwork):
        accepts_padding = vars(model).get("accepts_padding", False)  # a base cannot vouch for its subclass
        idle_settings = model.idle_settings

        @functools.wraps(model.__init__)  # type: ignore[misc]
        def __init__(self, ctx: ModelContext, **arguments: Any) -> None:
            super().__init__()
            with blame.while_building(written.__init__, UnsuitableWidth):
                require_arguments(model, arguments)
                self.model = model(ctx, **arguments)
                if is_lazy(self.model):
                    raise InputError("lazy parameters cannot be counted; give their size, from ctx.width")
            self._outputs = ctx.outputs
            of_edges = functools.partial(edges_hint, ctx.settings.edge_features)
            self._hint = of_edges if model is written else batch_hint

        def forward(self, g: Graph) -> Output:
            with blame.while_running(written.forward, self._hint):
                return Output(_checked(self._gnnkit_call(self.model, g), g, self._outputs))

    Guarded.__name__ = Guarded.__qualname__ = written.__name__
    return Guarded


def _checked(returned: Any, g: Graph, outputs: Mapping[Level, int]) -> dict[Level, Tensor]:
    """A wrong shape could broadcast against the targets."""
    returned = returned.levels if isinstance(returned, Output) else returned
    if isinstance(returned, Tensor) and len(outputs) == 1:
        returned = dict.fromkeys(outputs, returned)
    if not isinstance(returned, Mapping) or returned.keys() != outputs.keys():
        wanted = "one tensor" if len(outputs) == 1 else f"a dict with the keys {list(outputs)}"
        found = f"one with {list(returned)}" if isinstance(returned, Mapping) else type(returned).__name__
        raise InputError(f"forward must return {wanted}, not {found}")
    rows = {"node": g.num_nodes, "edge": g.num_edges, "graph": g.num_graphs}
    rows["link"] = 0 if g.pairs is None else len(g.pairs)
    return {
        level: _shaped(returned[level], level, rows[level], columns) for level, columns in outputs.items()
    }


def _shaped(values: Any, level: Level, rows: int, columns: int) -> Tensor:
    if not (isinstance(values, Tensor) and values.is_floating_point()):
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise InputError(f"forward must return a tensor of floats, not {found}")
    if values.shape == (rows, columns):
        return values
    if values.shape == tuple(size for size in (rows, columns) if size != 1) or (
        columns == 1 and values.shape == (rows,)
    ):  # it was squeezed
        return values.reshape(rows, columns)
    if level == "link":
        raise InputError(
            f"forward must return a score for each of the {rows} rows of g.pairs, not {list(values.shape)}; "
            "ctx.head makes those from the nodes' states"
        )
    raise InputError(
        f"forward must return [{level}s, outputs] = {[rows, columns]}, not {list(values.shape)}: "
        f"a row for each {level}, and a column for each number or class"
    )
