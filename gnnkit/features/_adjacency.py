"""Each graph's adjacency matrix, in the form that suits its size."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gnnkit.data.records import Array, GraphColumns


def adjacencies(graphs: GraphColumns, most_dense: int) -> Iterator[tuple[slice, Array | sparse.csr_array]]:
    """Each graph's node rows, and the number of its edges from i to j: sparse above `most_dense` nodes."""
    nodes, edges = graphs.node_offsets.tolist(), graphs.edge_offsets.tolist()
    for k in range(len(graphs)):
        rows, size = slice(nodes[k], nodes[k + 1]), nodes[k + 1] - nodes[k]
        src, dst = graphs.src[edges[k] : edges[k + 1]], graphs.dst[edges[k] : edges[k + 1]]
        if size > most_dense:
            yield rows, sparse.csr_array((np.ones(len(src)), (src, dst)), (size, size))
        else:
            yield rows, np.bincount(src * size + dst, minlength=size**2).reshape(size, size).astype(float)
