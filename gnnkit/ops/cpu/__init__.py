"""Fused float32 kernels for the CPU, compiled by numba on first use and cached on disk."""

from gnnkit.ops.cpu.attention import attend
from gnnkit.ops.cpu.convolution import convolve
from gnnkit.ops.cpu.crowded_maxima import max_of_rectified
from gnnkit.ops.cpu.ends import map_ends
from gnnkit.ops.cpu.gates import gated_mean, gated_update
from gnnkit.ops.cpu.lengths import unit_rows
from gnnkit.ops.cpu.masks import dropout
from gnnkit.ops.cpu.norm import batch_norm
from gnnkit.ops.cpu.products import linear
from gnnkit.ops.cpu.ranking import best_edges
from gnnkit.ops.cpu.rectified import rectified_sum
from gnnkit.ops.cpu.reductions import aggregate
from gnnkit.ops.cpu.self_attention import self_attention
from gnnkit.ops.cpu.sums import pool, propagate, sum_with_own
from gnnkit.ops.cpu.tables import lookup
from gnnkit.ops.cpu.towers import tower_update

__all__ = [
    "aggregate",
    "attend",
    "batch_norm",
    "best_edges",
    "convolve",
    "dropout",
    "gated_mean",
    "gated_update",
    "linear",
    "lookup",
    "map_ends",
    "max_of_rectified",
    "pool",
    "propagate",
    "rectified_sum",
    "self_attention",
    "sum_with_own",
    "tower_update",
    "unit_rows",
]
