"""A plug-in's class as a layer that the stack can use, with its mistakes explained."""

import functools
import inspect
import re
from typing import Any

from torch import Tensor, nn

from gnnkit.adapters import dgl_layers, pyg_layers
from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.graph import Graph
from gnnkit.models.arguments import require_arguments
from gnnkit.models.plugins.library_layer import as_layer
from gnnkit.nn import Context, Layer, UnsuitableWidth
from gnnkit.plugins.blame import Blame
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.importing import import_plugin


def load_layer(plugin: Plugin) -> type[Layer]:
    blame = Blame(plugin)
    with blame.while_building():
        module = import_plugin(plugin)
        cls = getattr(module, plugin.class_name, None)
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        layers = [k for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, nn.Module)]
        problem = "is not defined here" if cls is None else "is not a subclass of torch.nn.Module"
        hint = suggest(plugin.class_name, set(layers) - {"Layer", "MLP"})
        raise InputError(
            f"{plugin.class_name} {problem}. {hint}", path=plugin.given.rpartition(":")[0] or None
        )
    try:
        return _guarded(_adapted(cls), cls, blame)
    except InputError as error:
        raise blame.explain(error, cls.forward) from error


def _adapted(cls: type[nn.Module]) -> type[Layer]:
    if issubclass(cls, Layer):
        return cls
    if next(iter(inspect.signature(cls).parameters), None) != "ctx":
        for library in (pyg_layers, dgl_layers):
            if library.recognises(cls):
                return as_layer(cls, library)
    raise InputError(
        f"{cls.__name__} must subclass gnnkit.Layer, or be a PyG layer with forward(x, edge_index), "
        "or a DGL layer with forward(graph, feat)"
    )


def _guarded(layer: type[Layer], written: type[nn.Module], blame: Blame) -> type[Layer]:
    """`written` is the user's class, which `layer` is or wraps."""

    class Guarded(layer):  # type: ignore[valid-type,misc]
        accepts_padding = layer.accepts_padding

        @functools.wraps(layer.__init__)  # type: ignore[misc]
        def __init__(self, ctx: Context, **arguments: Any) -> None:
            # Layers assert that their heads divide the width, and the like.
            with blame.while_building(written.__init__, UnsuitableWidth):
                require_arguments(layer, arguments)
                super().__init__(ctx, **arguments)
                if any(map(nn.parameter.is_lazy, self.parameters())):
                    raise InputError("lazy parameters cannot be counted; give their size, from ctx.d_in")
            self._gnnkit_context = ctx

        def __call__(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
            # The stack still needs these for the residual, so a layer that works in place gets copies.
            h, e = h.clone(), e.clone() if e is not None and self.updates_edges else e
            with blame.while_running(written.forward, functools.partial(_edges_hint, e)):
                return _checked(super().__call__(g, h, e), g, self._gnnkit_context, self.updates_edges)

    Guarded.__name__ = Guarded.__qualname__ = written.__name__
    return Guarded


def _edges_hint(e: Tensor | None, error: Exception) -> str:
    wanted = isinstance(error, (TypeError, AttributeError)) and re.search("NoneType|edge_|efeat", str(error))
    return "\ne is None unless you add --set model.edge_features=true" if e is None and wanted else ""


def _checked(returned: Any, g: Graph, ctx: Context, updates_edges: bool) -> tuple[Tensor, Tensor | None]:
    """A wrong shape could broadcast against the residual, and kernels check no bounds."""
    if not isinstance(returned, (tuple, list)) or len(returned) != 2:
        raise InputError(f"forward must return the pair (h, e), not a {type(returned).__name__}")
    h, e = returned
    expected = [("h", h, "nodes", g.num_nodes)]
    if updates_edges and not ctx.is_last:
        expected.append(("e", e, "edges", g.num_edges))
    for name, value, rows, count in expected:
        found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        if found != [count, ctx.d_out]:
            raise InputError(
                f"forward must return {name} as [{rows}, ctx.d_out] = {[count, ctx.d_out]}, not {found}"
            )
    if ctx.d_edge and e is None and not ctx.is_last:
        raise InputError("forward must return e too, changed or not, since the next layer needs it")
    return h, e
