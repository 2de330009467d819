"""The only code that walks edges.

Each function states its equation and passes the work to a backend. `reference` holds plain torch
operations for any device and precision; the others replace some of them with fused kernels.

Everywhere, N(i) is the set of sources of edges into i, an empty neighbourhood gives 0, and the
gradient of a maximum or minimum is shared equally among the messages that tie for it.
"""

from gnnkit.ops.dense import batch_norm, dropout, linear, lookup, unit_rows
from gnnkit.ops.fusion.convolution import convolve
from gnnkit.ops.fusion.gates import gated_update
from gnnkit.ops.fusion.rectified import max_of_rectified, rectified_sum
from gnnkit.ops.fusion.towers import TowerWeights, tower_update
from gnnkit.ops.messages import (
    REDUCTIONS,
    aggregate,
    attend,
    edge_softmax,
    gated_mean,
    gather_dst,
    gather_src,
    map_ends,
    pool,
    propagate,
    self_attention,
    sum_with_own,
)
from gnnkit.ops.pairs import common_neighbours, neighbour_counts
from gnnkit.ops.ranking import largest
from gnnkit.ops.reference import TailArguments

__all__ = [
    "REDUCTIONS",
    "TailArguments",
    "TowerWeights",
    "aggregate",
    "attend",
    "batch_norm",
    "common_neighbours",
    "convolve",
    "dropout",
    "edge_softmax",
    "gated_mean",
    "gated_update",
    "gather_dst",
    "gather_src",
    "largest",
    "linear",
    "lookup",
    "map_ends",
    "max_of_rectified",
    "neighbour_counts",
    "pool",
    "propagate",
    "rectified_sum",
    "self_attention",
    "sum_with_own",
    "tower_update",
    "unit_rows",
]
