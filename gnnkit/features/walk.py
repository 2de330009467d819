"""`walk:K`: the chance that a random walk is back at its start after 1, ..., K steps (Dwivedi et al. 2022).

These are the diagonals of the powers of P = D^-1 A. A walk follows the edges' direction, and ends at a
node that no edge leaves.
"""

import numpy as np
from scipy import sparse

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features._adjacency import adjacencies
from gnnkit.features.feature import Feature

_MOST_DENSE = 200
_BLOCK_VALUES = 1 << 20


def feature(steps: int) -> Feature:
    field = Field("walk", "node", "input", "float32", (steps,))
    return Feature(
        f"walk:{steps}",
        field,
        lambda graphs: compute(graphs, steps),
        traits=("positional", "unevenly-scaled"),
    )


def compute(graphs: GraphColumns, steps: int) -> Array:
    returns = np.empty((graphs.node_offsets[-1], steps), np.float32)
    for rows, adjacency in adjacencies(graphs, _MOST_DENSE):
        transition = adjacency / np.maximum(adjacency.sum(axis=1), 1)[:, np.newaxis]
        transition = transition.tocsr() if sparse.issparse(transition) else transition
        size = transition.shape[0]
        # The powers of a sparse matrix fill up, so only a block of their columns is held at a time.
        block = max(1, _BLOCK_VALUES // size)
        for first in range(0, size, block):
            power = np.eye(size, min(block, size - first), -first)
            for step in range(steps):
                power = transition @ power
                returns[rows][first : first + block, step] = power.diagonal(-first)
    return returns
