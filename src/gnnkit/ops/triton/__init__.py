"""Fused float32 kernels for the GPU, compiled by Triton on first use and cached on disk.

Every value has one writer and every sum a fixed order, so results repeat bit for bit. Nothing waits
for the device, and no shape depends on data, so a CUDA graph can capture any of it.
"""

from gnnkit.ops.triton.attention import attend, edge_softmax
from gnnkit.ops.triton.gates import gated_mean
from gnnkit.ops.triton.gathers import gather_dst, gather_src
from gnnkit.ops.triton.norm import batch_norm
from gnnkit.ops.triton.pooling import pool
from gnnkit.ops.triton.propagation import propagate
from gnnkit.ops.triton.reductions import aggregate

__all__ = [
    "aggregate",
    "attend",
    "batch_norm",
    "edge_softmax",
    "gated_mean",
    "gather_dst",
    "gather_src",
    "pool",
    "propagate",
]
