"""How a PyG layer is recognised and called."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from gnnkit.graph import Graph

EDGE_WIDTHS = ("edge_dim", "in_edge_channels")
EDGE_FEATURES = ("edge_attr",)


def recognises(cls: type[nn.Module]) -> bool:
    inputs = list(inspect.signature(cls.forward).parameters)[1:]
    return inputs[1:2] == ["edge_index"] or _message_passing(cls) is not None


def constructor_parameters(cls: type[nn.Module]) -> list[inspect.Parameter]:
    """PyG's own layers hand `**kwargs` to their base class, so its names stand in for that."""
    own, base = list(inspect.signature(cls).parameters.values()), _message_passing(cls)
    if not (base and cls.__module__.startswith("torch_geometric.") and own[-1].kind is own[-1].VAR_KEYWORD):
        return own
    names = {each.name for each in own}
    return own[:-1] + [each for each in inspect.signature(base).parameters.values() if each.name not in names]


def call(layer: nn.Module, g: Graph, h: Tensor, **edges: Tensor) -> Any:
    # A layer that pools or normalises by graph would otherwise take the batch for one graph.
    batch = {"batch": g.graph_of_node} if "batch" in inspect.signature(layer.forward).parameters else {}
    return layer(h, g.derived(_edge_index), **edges, **batch)


def _edge_index(g: Graph) -> Tensor:
    return torch.stack([g.src, g.dst])


def _message_passing(cls: type) -> type | None:
    return next((base for base in cls.__mro__ if base.__name__ == "MessagePassing"), None)
