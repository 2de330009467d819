"""What the stochastic block models share: their schema, and drawing a graph from its blocks."""

from typing import Annotated

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field, Schema, numbered

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Size = Annotated[int, msgspec.Meta(ge=1)]

# A graph is drawn as a full matrix, which is the quickest way at the benchmark's density.
MAX_NODES = 10_000
_PAIRS_IN_A_SHARD = 10_000_000


def block_schema(features: int, classes: int) -> Schema:
    x = Field("x", "node", "input", "int64", vocabulary=numbered(features))
    y = Field("y", "node", "target", "int64", vocabulary=numbered(classes))
    return Schema((x, y), metric="balanced-accuracy")


def check_range(settings: msgspec.Struct, low: str, high: str) -> None:
    if getattr(settings, low) > getattr(settings, high):
        raise InputError(
            f"setting {low} ({getattr(settings, low)}) exceeds {high} ({getattr(settings, high)})"
        )


def check_largest(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"these settings allow a graph of {nodes} nodes; block models go up to {MAX_NODES}")


def shard_size(largest: int) -> int:
    return min(max(_PAIRS_IN_A_SHARD // largest**2, 1), 250)


def block_probabilities(blocks: int, inside: float, across: float) -> Array:
    return np.where(np.eye(blocks, dtype=bool), inside, across).astype(np.float32)


def draw_adjacency(rng: np.random.Generator, block: Array, probabilities: Array) -> Array:
    """Join each pair once, with the probability of their two blocks. `block` has an item a node."""
    joined = rng.random((len(block), len(block)), dtype=np.float32) < probabilities[:, block][block]
    lower = joined & np.tri(len(block), k=-1, dtype=bool)
    return lower | lower.T


def block_graph(adjacency: Array, x: Array, y: Array) -> GraphRecord:
    size = len(adjacency)
    dst, src = np.divmod(np.flatnonzero(adjacency).astype(np.int32), np.int32(size))
    return GraphRecord(size, src, dst, node={"x": x, "y": y})
