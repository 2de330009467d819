"""`largest` on the CPU: an insertion sort that keeps only the first few."""

import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, node_bounds


@Kernel
def _insert(bounds: Array, in_ptr: Array, values: Array, best: Array) -> None:
    count = best.shape[1]
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            for k in range(in_ptr[i], in_ptr[i + 1]):
                for c in range(values.shape[1]):
                    value, rank = values[k, c], min(k - in_ptr[i], count)
                    while rank and (value > values[best[i, rank - 1, c], c] or value != value):  # NaN leads
                        if rank < count:
                            best[i, rank, c] = best[i, rank - 1, c]
                        rank -= 1
                    if rank < count:
                        best[i, rank, c] = k


def best_edges(g: Graph, values: Tensor, count: int) -> Tensor:
    """[nodes, count, d] numbers of edges, and `g.num_edges` where a node has too few."""
    best = torch.full((g.num_nodes, count, values.shape[1]), g.num_edges)
    _insert(node_bounds(g), g.in_ptr, values.contiguous(), best)
    return best
