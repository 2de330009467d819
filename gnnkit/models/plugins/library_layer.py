"""An unchanged PyG or DGL layer, built as `Class(in, out, **model.args)`, as one of gnnkit's."""

import inspect
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from gnnkit.adapters import pyg_layers, pyg_wrappers
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.arguments import signature_after_context
from gnnkit.models.plugins.loading import is_lazy
from gnnkit.nn import Context, Layer, UnsuitableWidth

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Library(Protocol):
    """The names that a module of `gnnkit.adapters` defines for a library's layers."""

    EDGE_WIDTHS: Collection[str]  # what constructors call the width of the edge features
    EDGE_FEATURES: Collection[str]  # what `forward` calls the features themselves

    def recognises(self, cls: type[nn.Module]) -> bool: ...

    def constructor_parameters(self, cls: type[nn.Module]) -> list[inspect.Parameter]: ...

    def call(self, layer: nn.Module, g: Graph, h: Tensor, **edges: Tensor) -> Any: ...


def as_layer(cls: type[nn.Module], library: Any) -> type[Layer]:
    wrapped = _Wrapped(cls, library)

    class Adapted(Layer):
        def __init__(self, ctx: Context, **arguments: Any) -> None:
            super().__init__()
            self.inner = wrapped.build(ctx, arguments)

        def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
            return wrapped.call(self.inner, g, h, e), e

    Adapted.__init__.__signature__ = wrapped.signature  # type: ignore[attr-defined]
    return Adapted


class _Wrapped:
    def __init__(self, cls: type[nn.Module], library: Library) -> None:
        self._cls, self._library = cls, library
        parameters = library.constructor_parameters(cls)
        named = [each.name for each in parameters if each.kind not in _VARIADIC]
        self._edge_width = next((name for name in named if name in library.EDGE_WIDTHS), None)
        self._widths = [name for name in named if name != self._edge_width][:2]
        if len(self._widths) < 2 or parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
            self._widths = []
        self._filled = pyg_wrappers.filled_in(parameters) if library is pyg_layers else []
        free = [each for each in parameters if each.name not in (self._filled or self._widths)]
        self.signature = signature_after_context(free, [self._edge_width])
        inputs = [*inspect.signature(cls.forward).parameters]
        inputs += ["edge_attr"] if self._filled and pyg_wrappers.hands_edges_on(cls) else []
        self._edge_features = next((name for name in inputs if name in library.EDGE_FEATURES), None)

    def build(self, ctx: Context, arguments: dict[str, Any]) -> nn.Module:
        """A layer that joins its heads is made narrower, so that together they are `d_out` wide."""
        arguments = self._with_edge_width(ctx, arguments)
        name, found = self._cls.__name__, self._output_width(self._new(ctx, ctx.d_out, arguments), ctx)
        heads = max(found // ctx.d_out, 1)
        if found != heads * ctx.d_out:
            raise UnsuitableWidth(f"{name}({ctx.d_in}, {ctx.d_out}) returns {found} columns, not {ctx.d_out}")
        if ctx.d_out % heads:
            raise UnsuitableWidth(
                f"{name} joins {heads} heads, so its width must be a multiple of {heads}, not {ctx.d_out}"
            )
        # Built anew, since a layer may have cached something of the graph that it was measured on.
        layer = self._new(ctx, ctx.d_out // heads, arguments)
        if is_lazy(layer):
            self._output_width(layer, ctx)
        return layer

    def call(self, layer: nn.Module, g: Graph, h: Tensor, e: Tensor | None) -> Tensor:
        edges = {} if e is None or self._edge_features is None else {self._edge_features: e}
        out = self._library.call(layer, g, h, **edges)
        out = out[0] if isinstance(out, tuple) else out
        if not isinstance(out, Tensor) or out.dim() < 2:
            raise InputError(f"{self._cls.__name__}.forward must return a tensor with a row for each node")
        return out.flatten(1)

    def _with_edge_width(self, ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        name, key = self._cls.__name__, self._edge_width
        if ctx.d_edge and self._edge_features is None:
            taken = " or ".join(self._library.EDGE_FEATURES)
            raise InputError(
                f"model.edge_features has no effect on {name}, whose forward takes no {taken}",
                about="model.edge_features",
            )
        if key and arguments.get(key, ctx.d_edge) != ctx.d_edge:
            raise InputError(
                f"leave out model.args.{key}: it follows from model.edge_features=true and model.edge_width",
                about=f"model.args.{key}",
            )
        return {**arguments, key: ctx.d_edge} if key and ctx.d_edge else arguments

    def _new(self, ctx: Context, d_out: int, arguments: dict[str, Any]) -> nn.Module:
        if self._filled:
            sized = replace(ctx, d_out=d_out)
            return self._cls(
                **{k: pyg_wrappers.fill_in(k, self._cls, sized) for k in self._filled}, **arguments
            )
        if self._widths:
            return self._cls(**dict(zip(self._widths, (ctx.d_in, d_out), strict=True)), **arguments)
        return self._cls(ctx.d_in, d_out, **arguments)

    @torch.no_grad()
    def _output_width(self, layer: nn.Module, ctx: Context) -> int:
        triangle = Graph.from_edges([0, 1, 2, 1, 2, 0], [1, 2, 0, 0, 1, 2], 3)
        e = torch.ones(triangle.num_edges, ctx.d_edge) if ctx.d_edge else None
        width = self.call(layer.eval(), triangle, torch.ones(3, ctx.d_in), e).shape[1]
        layer.train()
        return width
