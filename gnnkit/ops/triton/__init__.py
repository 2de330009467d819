"""Fused float32 kernels for the GPU, compiled by Triton on first use and cached on disk.

Every value has one writer and every sum a fixed order, so results repeat bit for bit. Nothing waits
for the device, and no shape depends on data, so a CUDA graph can capture any of it. Matrix products are
torch's, so that `train.precision` reaches them.
"""

from gnnkit.ops.triton.attention import attend, edge_softmax
from gnnkit.ops.triton.convolution import convolve
from gnnkit.ops.triton.ends import map_ends
from gnnkit.ops.triton.gates import gated_mean, gated_update
from gnnkit.ops.triton.gathers import gather_dst, gather_src
from gnnkit.ops.triton.lengths import unit_rows
from gnnkit.ops.triton.norm import batch_norm
from gnnkit.ops.triton.pooling import pool
from gnnkit.ops.triton.propagation import propagate, sum_with_own
from gnnkit.ops.triton.reductions import aggregate
from gnnkit.ops.triton.tables import lookup
from gnnkit.ops.triton.towers import tower_update

__all__ = [
    "aggregate",
    "attend",
    "batch_norm",
    "convolve",
    "edge_softmax",
    "gated_mean",
    "gated_update",
    "gather_dst",
    "gather_src",
    "lookup",
    "map_ends",
    "pool",
    "propagate",
    "sum_with_own",
    "tower_update",
    "unit_rows",
]
