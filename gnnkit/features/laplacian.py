"""`laplacian:K`: the eigenvectors of I - D^-1/2 A D^-1/2 with the K smallest eigenvalues after the first.

A is 1 wherever an edge runs either way. A graph of K nodes or fewer is padded with zeros
(Dwivedi et al. 2023).
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from gnnkit.core.seeds import stream
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features._adjacency import adjacencies
from gnnkit.features.feature import Feature

MOST_DENSE = 800
_SPARE_VECTORS = 4  # so that a repeated eigenvalue at the cut is usually seen whole
_EQUAL = 1e-9


def feature(count: int) -> Feature:
    field = Field("laplacian", "node", "input", "float32", (count,))
    return Feature(
        f"laplacian:{count}", field, lambda graphs: compute(graphs, count), traits=("positional", "signless")
    )


def compute(graphs: GraphColumns, count: int) -> Array:
    encoding = np.zeros((graphs.node_offsets[-1], count), np.float32)
    for rows, adjacency in adjacencies(graphs, MOST_DENSE):
        _, vectors = lowest_pairs(_laplacian(adjacency), count + 1)
        encoding[rows, : vectors.shape[1] - 1] = vectors[:, 1:]
    return encoding


def _laplacian(adjacency: Array | sparse.csr_array) -> Array | sparse.csr_array:
    joined = ((adjacency + adjacency.T) > 0).astype(float)
    scale = np.maximum(joined.sum(axis=1), 1) ** -0.5
    identity = sparse.eye_array if sparse.issparse(joined) else np.eye
    return identity(len(scale)) - joined * scale * scale[:, np.newaxis]


def lowest_pairs(laplacian: Array | sparse.sparray, count: int) -> tuple[Array, Array]:
    """Up to `count` eigenvalues, and their eigenvectors as columns."""
    return (_lowest_by_component if sparse.issparse(laplacian) else _lowest)(laplacian, count)


def _lowest_by_component(laplacian: sparse.sparray, count: int) -> tuple[Array, Array]:
    """Every component repeats the eigenvalue 0, and an iterative solver would miss the repeats."""
    laplacian = laplacian.tocsr()
    _, labels = connected_components(laplacian, directed=False)
    found = []
    for members in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        values, vectors = _lowest(laplacian[members][:, members], count)
        found += [(value, members, vector) for value, vector in zip(values, vectors.T, strict=True)]
    chosen = sorted(found, key=lambda each: (round(each[0] / _EQUAL), -len(each[1])))[:count]
    result = np.zeros((laplacian.shape[0], len(chosen)))
    for column, (_, members, vector) in enumerate(chosen):
        result[members, column] = vector
    return np.array([value for value, _, _ in chosen]), result


def _lowest(laplacian: Array | sparse.csr_array, count: int) -> tuple[Array, Array]:
    if isinstance(laplacian, np.ndarray):
        values, vectors = np.linalg.eigh(laplacian)
    elif laplacian.shape[0] <= max(MOST_DENSE, 5 * count):
        values, vectors = np.linalg.eigh(laplacian.toarray())
    else:
        values, vectors = _iterate(laplacian, count + _SPARE_VECTORS)
    return values[:count], _fixed_basis(values, vectors, count)


def _iterate(laplacian: sparse.csr_array, count: int) -> tuple[Array, Array]:
    size = laplacian.shape[0]
    start = stream(0, "laplacian").standard_normal(size)
    try:
        # The solver judges errors relative to the eigenvalue, so 0 must be moved away.
        shifted = laplacian + sparse.eye_array(size)
        values, vectors = eigsh(shifted, count, which="SA", v0=start, ncv=3 * count + 20, maxiter=200)
        values -= 1
    except ArpackNoConvergence:
        # Long thin graphs converge slowly, but those are the ones that are cheap to factorise.
        values, vectors = eigsh(laplacian.tocsc(), count, sigma=-1e-6, v0=start)
    order = np.argsort(values)
    return values[order], vectors[:, order]


def _fixed_basis(values: Array, vectors: Array, count: int) -> Array:
    """The first `count` eigenvectors, free of the solver's choice of signs, and of bases where values repeat.

    Each is the unit vector, in what is left of its eigenspace, with the largest possible single entry.
    """
    fixed = np.empty((len(vectors), min(count, len(values))))
    for column in range(fixed.shape[1]):
        if column == 0 or values[column] - values[column - 1] > _EQUAL:
            gaps = np.diff(values[column:], append=np.inf)
            space = vectors[:, column : column + 1 + int(np.argmax(gaps > _EQUAL))]
        reach = np.linalg.norm(space, axis=1)
        node = np.argmax(reach >= reach.max() * (1 - 1e-6))  # of equals, the first
        direction = space[node] / reach[node]
        fixed[:, column] = space @ direction
        space = space - np.outer(fixed[:, column], direction)
    return fixed
