"""`edge-walk:K`: for an edge j -> i, the chance that a random walk from j is at i after 1, ..., K steps.

These are entries of the powers of P = D^-1 A (Luo et al. 2025, after Ma et al. 2023).
"""

import numpy as np
from scipy import sparse

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features._adjacency import adjacencies
from gnnkit.features.feature import Feature

_MOST_DENSE = 200
_BLOCK_VALUES = 1 << 20
_MOST_WORK = 1e13


def feature(steps: int) -> Feature:
    field = Field("edge_walk", "edge", "input", "float32", (steps,))
    return Feature(f"edge-walk:{steps}", field, lambda graphs: compute(graphs, steps))


def compute(graphs: GraphColumns, steps: int) -> Array:
    chances = np.empty((graphs.edge_offsets[-1], steps), np.float32)
    for k, (_, adjacency) in enumerate(adjacencies(graphs, _MOST_DENSE)):
        edges = slice(graphs.edge_offsets[k], graphs.edge_offsets[k + 1])
        transition = adjacency / np.maximum(adjacency.sum(axis=1), 1)[:, np.newaxis]
        transition = transition.tocsr() if sparse.issparse(transition) else transition
        _by_blocks(transition, graphs.src[edges], graphs.dst[edges], chances[edges])
    return chances


def _by_blocks(transition: Array | sparse.csr_array, src: Array, dst: Array, chances: Array) -> None:
    """The powers fill up, so only the columns of a block of destinations are held at a time."""
    size, steps = transition.shape[0], chances.shape[1]
    if (work := steps * size * len(src)) > _MOST_WORK:
        cause = f"edge-walk:{steps} would take about {work:.0e} multiplications on a graph of {size:,} nodes"
        raise InputError(f"{cause}; the limit is {_MOST_WORK:.0e}, which is hours", about="data.features")
    block = max(1, _BLOCK_VALUES // size)
    for first in range(0, size, block):
        into = slice(*np.searchsorted(dst, [first, first + block]))
        power = np.eye(size, min(block, size - first), -first)
        for step in range(steps):
            power = transition @ power
            chances[into, step] = power[src[into], dst[into] - first]
