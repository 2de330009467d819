"""How a DGL layer is recognised and called."""

import inspect
from typing import Any

from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.ops.dgl_library import to_dgl

EDGE_WIDTHS = ("edge_feats", "edge_feat_size", "edge_dim")
EDGE_FEATURES = ("edge_feat", "edge_feats", "efeat", "efeats", "e")

_GRAPHS = ("graph", "g", "bg", "block", "mfg")


def recognises(cls: type[nn.Module]) -> bool:
    inputs = list(inspect.signature(cls.forward).parameters)[1:]
    return len(inputs) >= 2 and inputs[0].lower() in _GRAPHS


def constructor_parameters(cls: type[nn.Module]) -> list[inspect.Parameter]:
    return list(inspect.signature(cls).parameters.values())


def call(layer: nn.Module, g: Graph, h: Tensor, **edges: Tensor) -> Any:
    # What a layer stores on the graph must reach neither the next layer nor the next epoch.
    return layer(g.derived(to_dgl).local_var(), h, **edges)
