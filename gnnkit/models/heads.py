"""From node states to predictions for nodes, edges, graphs or links."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.data.schema import Level
from gnnkit.graph import Graph
from gnnkit.nn import Dropout, Linear

_WIDE_DEPTHS = {"wide": 3, "wide-4": 4}


class Head(nn.Module):
    """Linear maps with ReLU between, on h_i, on [h_j, h_i] for an edge j -> i, or on a graph's readout."""

    def __init__(self, level: Level, widths: Sequence[int], readout: str) -> None:
        super().__init__()
        self.level, self.readout = level, readout
        self.maps = nn.ModuleList(Linear(a, b) for a, b in pairwise(widths))

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        if self.level == "graph":
            h = ops.pool(g, h, self.readout)
        maps = list(self.maps)
        if self.level == "edge":
            h, maps = _on_both_ends(g, h, *maps[:2], relu=len(maps) > 2), maps[2:]
        for linear in maps:
            h = linear(h, relu=linear is not maps[-1])
        return h


class WideHead(Head):
    """Linear maps with GELU between them and dropout before each (Toenshoff et al. 2023)."""

    def __init__(self, level: Level, widths: Sequence[int], readout: str, dropout: float) -> None:
        super().__init__(level, widths, readout)
        self.dropout = Dropout(dropout)

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        if self.level == "graph":
            h = ops.pool(g, h, self.readout)
        elif self.level == "edge":
            h = torch.cat([ops.gather_src(g, h), ops.gather_dst(g, h)], dim=1)
        *inner, last = self.maps
        for linear in inner:
            h = nn.functional.gelu(linear(self.dropout(h)))
        return last(self.dropout(h))


def _on_both_ends(g: Graph, h: Tensor, first: Any, second: Any = None, *, relu: bool) -> Tensor:
    """The first two maps of [h_j, h_i]. The first takes its products for each node, not for each edge."""
    from_src, from_dst = torch.chunk(first.weight, 2, dim=1)
    at_src = ops.linear(h, from_src, backend=g.backend)
    at_dst = ops.linear(h, from_dst, first.bias, backend=g.backend)
    if second is None:
        return ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst)
    return ops.map_ends(g, at_src, at_dst, second.weight, second.bias, relu=relu)


def pair_products(g: Graph, h: Tensor) -> Tensor:
    """h_i * h_j for each of `g.pairs`."""
    assert g.pairs is not None
    return h.index_select(0, g.pairs[:, 0]) * h.index_select(0, g.pairs[:, 1])


class LinkHead(Head):
    """Linear maps with ReLU and dropout between, on h_i * h_j. With no maps, the dot product."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__("link", widths, "sum")
        self.dropout = Dropout(dropout)

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        maps: list[Any] = list(self.maps)
        if maps and h.shape[1:] != (width := maps[0].in_features,):
            raise InputError(f"the link decoder takes {width} columns for each node, not {list(h.shape)}")
        h = pair_products(g, h)
        for linear in maps[:-1]:
            h = self.dropout(linear(h, relu=True))
        return maps[-1](h) if maps else h.sum(1, keepdim=True)


def make_head(kind: str, level: Level, width: int, outputs: int, readout: str, dropout: float = 0.0) -> Head:
    """`mlp` halves the width twice, but for links. `all-layers` is what GIN puts on each of its layers."""
    if level == "link":
        depth = {"none": 0, "mlp": 3, **_WIDE_DEPTHS}.get(kind, 1)
        return LinkHead([*[width] * depth, 1], dropout)
    read = 2 * width if level == "edge" else width
    if kind in _WIDE_DEPTHS:
        return WideHead(level, [*[read] * _WIDE_DEPTHS[kind], outputs], readout, dropout)
    widths = {
        "mlp": [read, max(read // 2, 1), max(read // 4, 1), outputs],
        "linear": [read, outputs],
        "all-layers": [read, width, outputs] if level == "edge" else [read, outputs],
        "none": [],
    }
    return Head(level, widths[kind], readout)
