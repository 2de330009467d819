"""PNA's multitask benchmark: three node and three graph properties of small random graphs."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import networkx as nx
import numpy as np
from scipy.sparse.csgraph import floyd_warshall

from gnnkit.core.seeds import stream
from gnnkit.data.records import PARTS, Array, GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.source import IndexedPlan, Request
from gnnkit.datasets.synthetic import graph_families
from gnnkit.datasets.synthetic.blocks import check_range

VERSION = 1
OPTIONS = {"n", "seed"}

SCHEMA = Schema(
    (
        Field("x", "node", "input", "float32", (2,), columns=("source", "value")),
        Field("y", "node", "target", "float32", (3,), columns=("distance", "eccentricity", "laplacian")),
        Field("y", "graph", "target", "float32", (3,), columns=("connected", "diameter", "spectral radius")),
        Field("family", "graph", "extra", "str"),
    ),
    metric="log10-mse",
    target_scaling="max",
)

Nodes = Annotated[int, msgspec.Meta(ge=2, le=1000)]


class Settings(msgspec.Struct, frozen=True):
    train_min_nodes: Nodes = 15
    train_max_nodes: Nodes = 24
    val_min_nodes: Nodes = 15
    val_max_nodes: Nodes = 19
    test_min_nodes: Nodes = 15
    test_max_nodes: Nodes = 19
    published_connected: bool = False  # the published label means connected and not bipartite


def targets(
    adjacency: Array, source: int, values: Array, *, published_connected: bool
) -> tuple[Array, Array]:
    """The node and the graph targets. A node that cannot be reached counts as at distance 0."""
    matrix = adjacency.astype(np.float64)
    hops = floyd_warshall(matrix, unweighted=True)
    reachable = np.isfinite(hops)
    hops[~reachable] = 0
    connected = reachable.all()
    if published_connected:
        # In a connected graph, an edge within one level of a breadth-first search closes an odd cycle.
        connected &= (adjacency & (hops[0][:, None] == hops[0])).any()
    laplacian = matrix.sum(axis=1) * values - (matrix * values).sum(axis=1)
    radius = np.linalg.eigvalsh(matrix)[-1]
    return np.stack([hops[source], hops.max(axis=1), laplacian], axis=1), np.array(
        [connected, hops.max(), radius]
    )


class Multitask(IndexedPlan):
    """Sizes take turns, so every prefix of a part holds them equally often."""

    def __init__(self, request: Request[Settings]) -> None:
        super().__init__(SCHEMA, request.counts())
        self.seed, self.settings = request.seed, request.settings
        self.sizes = {}
        for part in PARTS:
            low, high = f"{part}_min_nodes", f"{part}_max_nodes"
            check_range(self.settings, low, high)
            self.sizes[part] = range(getattr(self.settings, low), getattr(self.settings, high) + 1)

    def graph(self, index: int) -> GraphRecord:
        part, position = self.counts.locate(index)
        rng, size = stream(self.seed, part, position), self.sizes[part][position % len(self.sizes[part])]
        family, adjacency = graph_families.draw(size, rng)
        source, values = int(rng.integers(size)), rng.random(size, dtype=np.float32)
        node_y, graph_y = targets(
            adjacency, source, values, published_connected=self.settings.published_connected
        )
        x = np.stack([np.arange(size) == source, values], axis=1)
        dst, src = np.nonzero(adjacency)
        return GraphRecord(
            size, src, dst, {"x": x, "y": node_y}, graph={"y": graph_y, "family": np.array(family)}
        )

    def fingerprint(self) -> Mapping[str, Any]:
        return {"networkx": nx.__version__}


plan = Multitask
