"""The few small graphs on which `check` tries a model: typed nodes and edges, and arbitrary classes."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.seeds import stream
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field, Level, Schema, numbered
from gnnkit.data.splits import Counts
from gnnkit.datasets.source import Plan, Request, StreamedPlan

VERSION = 1
OPTIONS: frozenset[str] = frozenset()

NODE_TYPES, EDGE_TYPES = 12, 3
TRAINING_EXAMPLES = 16
_EXAMPLES = TRAINING_EXAMPLES + 8
_LONE_NODES = 2


class Settings(msgspec.Struct, frozen=True):
    one_graph: bool = False  # its nodes are the examples, and the last few have no edges


def plan(request: Request[Settings]) -> Plan:
    return _Probe("node" if request.settings.one_graph else "graph")


def undirected(nodes: int, pairs: ArrayLike, random: np.random.Generator | None = None) -> GraphRecord:
    """With random types; or, given no generator, with all nodes alike and all edges alike."""
    one, other = np.asarray(pairs, np.int64).reshape(-1, 2).T
    node_types = random.integers(NODE_TYPES, size=nodes) if random else np.zeros(nodes, np.int64)
    edge_types = random.integers(EDGE_TYPES, size=len(one)) if random else np.zeros(len(one), np.int64)
    src, dst = np.concatenate([one, other]), np.concatenate([other, one])
    return GraphRecord(nodes, src, dst, {"x": node_types}, {"x": np.tile(edge_types, 2)}, {"y": np.array(0)})


def connected(nodes: int, random: np.random.Generator, *, lone: int = 0) -> GraphRecord:
    """A random tree with a few more edges, and then `lone` nodes that have none."""
    pairs = {(int(random.integers(node)), node) for node in range(1, nodes) for _ in range(1 + node % 2)}
    return undirected(nodes + lone, sorted(pairs), random)


def renumbered(graph: GraphRecord, order: Array) -> GraphRecord:
    """New node i is old node `order[i]`."""
    new = np.argsort(order)
    return replace(graph, src=new[graph.src], dst=new[graph.dst], node={"x": graph.node["x"][order]})


def example(index: int) -> GraphRecord:
    random = stream(0, "probe", index)
    return replace(connected(int(random.integers(8, 16)), random), graph={"y": np.array(index % 2)})


class _Probe(StreamedPlan):
    def __init__(self, level: Level) -> None:
        self._level = level
        self.schema = Schema(
            (
                Field("x", "node", "input", "int64", vocabulary=numbered(NODE_TYPES)),
                Field("x", "edge", "input", "int64", vocabulary=numbered(EDGE_TYPES)),
                Field("y", level, "target", "int64", vocabulary=numbered(2)),
            ),
            metric="accuracy",
        )
        self.own_splits = [replace(Counts(TRAINING_EXAMPLES, 4, 4).split(), level=level)]

    def graphs(self) -> Iterator[GraphRecord]:
        if self._level == "graph":
            yield from map(example, range(_EXAMPLES))
        else:
            graph = connected(_EXAMPLES - _LONE_NODES, stream(0, "probe"), lone=_LONE_NODES)
            yield replace(graph, node={**graph.node, "y": np.arange(_EXAMPLES) % 2}, graph={})
