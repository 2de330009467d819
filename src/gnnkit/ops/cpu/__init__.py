"""Fused float32 kernels for the CPU, compiled by numba on first use and cached on disk."""

from gnnkit.ops.cpu.attention import attend
from gnnkit.ops.cpu.gates import gated_mean
from gnnkit.ops.cpu.norm import batch_norm
from gnnkit.ops.cpu.reductions import aggregate
from gnnkit.ops.cpu.sums import pool, propagate
from gnnkit.ops.cpu.towers import tower_update

__all__ = ["aggregate", "attend", "batch_norm", "gated_mean", "pool", "propagate", "tower_update"]
