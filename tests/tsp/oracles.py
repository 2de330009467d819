"""Answers that owe nothing to gnnkit, and awkward instances to ask about."""

import numpy as np
from scipy.spatial.distance import cdist


def held_karp(distances):
    """The shortest tour's length, by dynamic programming over subsets."""
    distances = np.asarray(distances, float)
    others = len(distances) - 1
    if not others:
        return 0.0
    subsets, cities = np.arange(1 << others), np.arange(others)
    holds = (subsets[:, None] >> cities) & 1 == 1
    shortest = np.full(holds.shape, np.inf)
    shortest[1 << cities, cities] = distances[-1, :-1]
    for size in range(2, others + 1):
        of_size = holds.sum(axis=1) == size
        for last in cities:
            chosen = subsets[of_size & holds[:, last]]
            shortest[chosen, last] = (shortest[chosen ^ (1 << last)] + distances[:-1, last]).min(axis=1)
    return float((shortest[-1] + distances[:-1, -1]).min())


def length_of(tour, distances):
    return sum(distances[a][b] for a, b in zip(tour, [*tour[1:], tour[0]], strict=True))


def whole_distances(points):
    """As docs/tsp.md defines them."""
    points = np.asarray(points, float)
    shifted = points - points.min(axis=0)
    scaled = shifted / (shifted.max() or 1) * 1e6
    return np.floor(cdist(scaled, scaled) + 0.5).astype(np.int64)


def random_matrix(rng, n, largest):
    upper = np.triu(rng.integers(largest + 1, size=(n, n)), 1)
    return upper + upper.T


def cubic_matrix(rng, n):
    """Cheap along a sparse graph of triangles, whose LP solutions are full of halves."""
    cheap = np.zeros((n, n), bool)
    cities = np.arange(n)
    cheap[cities, np.minimum(cities // 3 * 3 + (cities + 1) % 3, n - 1)] = True
    matrix = np.where(cheap | cheap.T, 100, 300) + random_matrix(rng, n, 30)
    pairs = rng.permutation(n)[: n // 2 * 2].reshape(2, -1)
    matrix[pairs[0], pairs[1]] = matrix[pairs[1], pairs[0]] = rng.integers(10, size=n // 2)
    np.fill_diagonal(matrix, 0)
    return matrix


LAYOUTS = {
    "uniform": lambda rng, n: rng.random((n, 2)),
    "grid": lambda rng, n: np.indices((4, n // 4 + 1)).reshape(2, -1).T[rng.permutation(n)],
    "lattice": lambda rng, n: rng.integers(int(n**0.5) + 2, size=(n, 2)),
    "clusters": lambda rng, n: rng.random((3, 2))[rng.integers(3, size=n)] + 0.01 * rng.normal(size=(n, 2)),
    "repeated": lambda rng, n: rng.random((n // 3 + 1, 2))[rng.integers(n // 3 + 1, size=n)],
    "collinear": lambda rng, n: rng.random((n, 1)) * rng.normal(size=2),
    "evenly collinear": lambda rng, n: rng.permutation(n)[:, None] * rng.normal(size=2),
    "one point": lambda rng, n: np.full((n, 2), 0.25),
    "outlier": lambda rng, n: np.vstack([rng.random((n - 1, 2)), [[1e4, 0]]]),
}
