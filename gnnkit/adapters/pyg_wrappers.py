"""The networks for PyG's layers that wrap one, which no setting could give them."""

import inspect
from collections.abc import Sequence
from typing import Any

from torch import nn

from gnnkit.nn import Context, UnsuitableWidth

_WRAPPED = ("nn", "conv")
_WIDTHS = ("in_channels", "out_channels", "channels")


def filled_in(parameters: Sequence[inspect.Parameter]) -> list[str]:
    """The arguments that gnnkit gives a constructor, if it requires a network; else none."""
    required = [each.name for each in parameters if each.default is each.empty]
    return [name for name in required if name in _WRAPPED + _WIDTHS] if set(required) & set(_WRAPPED) else []


def hands_edges_on(cls: type) -> bool:
    """To the layer that it wraps, though its `forward` does not name them."""
    return _is(cls, "GPSConv")


def fill_in(name: str, cls: type, ctx: Context) -> Any:
    if name == "nn":
        return _network(cls, ctx)
    if name == "conv":
        return _layer(cls, ctx)
    if name == "channels" and ctx.d_in != ctx.d_out:
        raise UnsuitableWidth(f"{cls.__name__} keeps its width, so it cannot map {ctx.d_in} to {ctx.d_out}")
    return ctx.d_in if name == "in_channels" else ctx.d_out


def _network(cls: type, ctx: Context) -> nn.Module:
    if _is(cls, "NNConv"):  # a matrix for each edge
        return nn.Linear(ctx.d_edge, ctx.d_in * ctx.d_out)
    reads_both_ends = _is(cls, "EdgeConv") or _is(cls, "DynamicEdgeConv")
    return _perceptron(2 * ctx.d_in if reads_both_ends else ctx.d_in, ctx.d_out)


def _layer(cls: type, ctx: Context) -> nn.Module:
    from torch_geometric.nn import GINConv, GINEConv, SAGEConv

    if not hands_edges_on(cls):
        return SAGEConv(ctx.d_in, ctx.d_out)
    inner = _perceptron(ctx.d_in, ctx.d_out)
    return GINEConv(inner, edge_dim=ctx.d_edge) if ctx.d_edge else GINConv(inner)


def _perceptron(d_in: int, d_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(d_in, d_out), nn.ReLU(), nn.Linear(d_out, d_out))


def _is(cls: type, name: str) -> bool:
    return any(base.__name__ == name for base in cls.__mro__)
