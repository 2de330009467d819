"""`walk:K`: the chance that a random walk is back at its start after 1, ..., K steps (Dwivedi et al. 2022).

These are the diagonals of the powers of P = D^-1 A. A walk follows the edges' direction, and ends at a
node that no edge leaves.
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
_SAMPLED_STARTS = 32
_MOST_SPARSE_SHARE = 0.05  # of a row; past it, full arrays are faster
_MOST_WORK = 1e13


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
        if not sparse.issparse(transition):
            _by_full_columns(transition, returns[rows])
            continue
        transition, size = transition.tocsr(), transition.shape[0]
        reach = _reach(transition, steps)
        stay_near = reach.mean() < _MOST_SPARSE_SHARE * size
        work = steps * transition.nnz * (reach.mean() / _MOST_SPARSE_SHARE if stay_near else size)
        if work > _MOST_WORK:
            raise InputError(
                f"walk:{steps} would take about {work:.0e} multiplications, since walks reach "
                f"{reach.mean():,.0f} of a graph's {size:,} nodes; the limit is {_MOST_WORK:.0e}, which is "
                "hours. Take fewer steps",
                about="data.features",
            )
        if stay_near:
            _by_sparse_rows(transition, returns[rows], max(1, _BLOCK_VALUES // int(reach.max())))
        else:
            _by_full_columns(transition, returns[rows])
    return returns


def _reach(transition: sparse.csr_array, steps: int) -> Array:
    """For some evenly spread starts, the most nodes that a walk can be at after one number of steps."""
    size = transition.shape[0]
    power = sparse.eye_array(size, format="csr")[:: -(-size // _SAMPLED_STARTS)]
    reach = np.ones(power.shape[0], np.int64)
    for _ in range(steps):
        power = power @ transition
        reach = np.maximum(reach, np.diff(power.indptr))
        if reach.mean() >= _MOST_SPARSE_SHARE * size:
            break
    return reach


def _by_sparse_rows(transition: sparse.csr_array, returns: Array, block: int) -> None:
    size, steps = returns.shape
    for first in range(0, size, block):
        power = sparse.eye_array(min(block, size - first), size, k=first, format="csr")
        for step in range(steps):
            power = power @ transition
            returns[first : first + block, step] = power.diagonal(first)


def _by_full_columns(transition: Array | sparse.csr_array, returns: Array) -> None:
    """The powers fill up, so only a block of their columns is held at a time."""
    size, steps = returns.shape
    block = max(1, _BLOCK_VALUES // max(size, 1))
    for first in range(0, size, block):
        power = np.eye(size, min(block, size - first), -first)
        for step in range(steps):
            power = transition @ power
            returns[first : first + block, step] = power.diagonal(-first)
