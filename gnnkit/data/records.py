"""Graphs as NumPy arrays: one at a time, or many laid end to end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gnnkit.data.schema import Level

Array = NDArray[Any]
Fields = Mapping[str, Array]

Part = Literal["train", "val", "test"]
PARTS: tuple[Part, ...] = ("train", "val", "test")
HELD_OUT: tuple[Part, ...] = ("val", "test")


@dataclass(frozen=True)
class GraphRecord:
    """One graph. Edges are directed, and messages travel from `src` to `dst`."""

    num_nodes: int
    src: Array
    dst: Array
    node: Fields = field(default_factory=dict)
    edge: Fields = field(default_factory=dict)
    graph: Fields = field(default_factory=dict)

    def fields(self, level: Level) -> Fields:
        return {"node": self.node, "edge": self.edge, "graph": self.graph}[level]


@dataclass(frozen=True)
class GraphColumns:
    """Graphs laid end to end: graph k owns node rows `node_offsets[k]:node_offsets[k + 1]`, edges alike.

    `src` and `dst` are int32, count from 0 within each graph, and are sorted there by (dst, src).
    """

    node_offsets: Array
    edge_offsets: Array
    src: Array
    dst: Array
    node: Fields = field(default_factory=dict)
    edge: Fields = field(default_factory=dict)
    graph: Fields = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    def fields(self, level: Level) -> Fields:
        return {"node": self.node, "edge": self.edge, "graph": self.graph}[level]


@dataclass(frozen=True)
class Split:
    """Which graphs belong to each part; or, inside one large graph, which nodes, edges or links.

    Links are [links, 2] nodes. A held-out part of them has `negatives` to be ranked among: [negatives, 2]
    for all its links, or [links, negatives, 2].
    """

    train: Array
    val: Array
    test: Array
    level: Level = "graph"
    negatives: Mapping[Part, Array] = field(default_factory=dict)

    def __getitem__(self, part: Part) -> NDArray[np.int64]:
        return {"train": self.train, "val": self.val, "test": self.test}[part]
