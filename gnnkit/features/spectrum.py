"""`spectrum:K`: the K lowest eigenvectors of D - A, the first included, and then their eigenvalues.

A is 1 wherever an edge runs either way. In a graph of fewer than K nodes, the eigenvalues that it lacks are
-1 (Kreuzer et al. 2021).
"""

import numpy as np
from scipy import sparse

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features._adjacency import adjacencies
from gnnkit.features.feature import Feature
from gnnkit.features.laplacian import MOST_DENSE, lowest_pairs


def feature(count: int) -> Feature:
    field = Field("spectrum", "node", "input", "float32", (2 * count,))
    return Feature(
        f"spectrum:{count}", field, lambda graphs: compute(graphs, count), traits=("positional", "eigenpairs")
    )


def compute(graphs: GraphColumns, count: int) -> Array:
    encoding = np.zeros((graphs.node_offsets[-1], 2, count), np.float32)
    encoding[:, 1] = -1
    for rows, adjacency in adjacencies(graphs, MOST_DENSE):
        joined = ((adjacency + adjacency.T) > 0).astype(float)
        diagonal = sparse.diags_array if sparse.issparse(joined) else np.diag
        values, vectors = lowest_pairs(diagonal(joined.sum(axis=1)) - joined, count)
        encoding[rows, 0, : len(values)], encoding[rows, 1, : len(values)] = vectors, values.clip(min=0)
    return encoding.reshape(-1, 2 * count)
