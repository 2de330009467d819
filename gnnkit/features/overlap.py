"""`overlap`: for each edge, the number of nodes and of edges that its two closed neighbourhoods share.

GraphSNN's weights follow from these two counts. They are taken in the simple undirected graph, and a
self loop counts as an edge in no triangle.
"""

import numpy as np
from scipy import sparse

from gnnkit.core.compiling import compiled
from gnnkit.data.columns import edge_ends
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features.feature import Feature


def feature() -> Feature:
    field = Field("overlap", "edge", "input", "float32", (2,), columns=("nodes", "edges"))
    return Feature("overlap", field, compute)


def compute(graphs: GraphColumns) -> Array:
    (src, dst), size = edge_ends(graphs), int(graphs.node_offsets[-1])
    ends = np.stack([src, dst])[:, src != dst]
    rows, columns = np.hstack([ends, ends[::-1]])
    simple = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size, size))
    return _count(simple.indptr.astype(np.int64), simple.indices.astype(np.int64), src, dst)


@compiled()
def _count(starts: Array, neighbours: Array, src: Array, dst: Array) -> Array:
    counts = np.empty((len(src), 2), np.int64)
    shared = np.empty(len(starts), np.int64)
    for k in range(len(src)):
        found = 0 if src[k] == dst[k] else _intersect(starts, neighbours, src[k], dst[k], shared)
        among_shared = 0
        for first in range(found):
            around = neighbours[starts[shared[first]] : starts[shared[first] + 1]]
            for second in range(first):
                among_shared += _holds(around, shared[second])
        counts[k, 0], counts[k, 1] = 2 + found, 1 + 2 * found + among_shared
    return counts


@compiled()
def _intersect(starts: Array, neighbours: Array, u: int, v: int, shared: Array) -> int:
    """Write the common neighbours to `shared` and count them. A hub costs only its logarithm."""
    few, many = neighbours[starts[u] : starts[u + 1]], neighbours[starts[v] : starts[v + 1]]
    if len(few) > len(many):
        few, many = many, few
    found = 0
    for node in few:
        if _holds(many, node):
            shared[found] = node
            found += 1
    return found


@compiled()
def _holds(ascending: Array, node: int) -> bool:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < node else (low, middle)
    return low < len(ascending) and ascending[low] == node
