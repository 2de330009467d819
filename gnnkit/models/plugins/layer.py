"""A plug-in's class as a layer that the stack can use, with its mistakes explained."""

import functools
import inspect
from typing import Any

from torch import Tensor, nn

from gnnkit.adapters import dgl_layers, pyg_layers
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.arguments import require_arguments
from gnnkit.models.network import Model
from gnnkit.models.plugins.fusion import Fusable
from gnnkit.models.plugins.library_layer import as_layer
from gnnkit.models.plugins.loading import edges_hint, is_lazy, load
from gnnkit.nn import Context, Layer, UnsuitableWidth
from gnnkit.plugins.blame import Blame
from gnnkit.plugins.finding import Plugin


def load_layer(plugin: Plugin) -> type[Layer]:
    return load(plugin, _adapted, _guarded)


def _adapted(cls: type[nn.Module]) -> type[Layer]:
    if issubclass(cls, Layer):
        return cls
    if issubclass(cls, Model):
        raise InputError("a Model has forward(g), and runs once; to be stacked, subclass gnnkit.Layer")
    if next(iter(inspect.signature(cls).parameters), None) != "ctx":
        for library in (pyg_layers, dgl_layers):
            if library.recognises(cls):
                return as_layer(cls, library)
    raise InputError(
        f"{cls.__name__} must subclass gnnkit.Layer or gnnkit.Model, or be a PyG layer with "
        "forward(x, edge_index), a PyG model with forward(batch), or a DGL layer with forward(graph, feat)"
    )


def _guarded(layer: type[Layer], written: type[nn.Module], blame: Blame) -> type[Layer]:
    """`written` is the user's class, which `layer` is or wraps."""

    class Guarded(layer, Fusable):  # type: ignore[valid-type,misc]
        accepts_padding = layer.accepts_padding
        # DGL's kernels read a tensor's memory, which a lazy one lacks.
        _gnnkit_may_fuse = layer is written or pyg_layers.recognises(written)

        @functools.wraps(layer.__init__)  # type: ignore[misc]
        def __init__(self, ctx: Context, **arguments: Any) -> None:
            # Layers assert that their heads divide the width, and the like.
            with blame.while_building(written.__init__, UnsuitableWidth):
                require_arguments(layer, arguments)
                super().__init__(ctx, **arguments)
                if is_lazy(self):
                    raise InputError("lazy parameters cannot be counted; give their size, from ctx.d_in")
            self._gnnkit_context = ctx

        def __call__(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
            # The stack still needs these for the residual, so a layer that works in place gets copies.
            h, e = h.clone(), e.clone() if e is not None and self.updates_edges else e
            with blame.while_running(written.forward, functools.partial(edges_hint, e is not None)):
                returned = self._gnnkit_call(super().__call__, g, h, e)
                return _checked(returned, g, self._gnnkit_context, self.updates_edges)

    Guarded.__name__ = Guarded.__qualname__ = written.__name__
    return Guarded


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
