"""The ten families of random graphs in PNA's multitask benchmark (Corso et al. 2020)."""

import contextlib
import math
from collections.abc import Callable

import networkx as nx
import numpy as np

from gnnkit.data.records import Array

Rng = np.random.Generator
Family = Callable[[int, Rng], nx.Graph]


def _seed(rng: Rng) -> int:
    return int(rng.integers(2**32))


def _sides(size: int) -> tuple[int, int]:
    short = max(each for each in range(1, math.isqrt(size) + 1) if size % each == 0)
    return short, size // short


def barabasi_albert(size: int, rng: Rng) -> nx.Graph:
    return nx.barabasi_albert_graph(size, int(rng.integers(1, size)), seed=_seed(rng))


def tree(size: int, rng: Rng) -> nx.Graph:
    while True:
        with contextlib.suppress(nx.NetworkXError):  # it found no degree sequence of a tree
            return nx.random_powerlaw_tree(size, gamma=3, seed=_seed(rng), tries=10_000)


def _hang(graph: nx.Graph, new: range, anchors: range, rng: Rng) -> nx.Graph:
    graph.add_edges_from((node, int(rng.integers(anchors.start, anchors.stop))) for node in new)
    return graph


def caterpillar(size: int, rng: Rng) -> nx.Graph:
    spine = int(rng.integers(1, size))
    return _hang(nx.path_graph(spine), range(spine, size), range(spine), rng)


def lobster(size: int, rng: Rng) -> nx.Graph:
    spine = int(rng.integers(1, size))
    legs = int(rng.integers(spine + 1, size + 1))
    graph = _hang(nx.path_graph(spine), range(spine, legs), range(spine), rng)
    return _hang(graph, range(legs, size), range(spine, legs), rng)


def ladder(size: int, rng: Rng) -> nx.Graph:
    graph = nx.ladder_graph(size // 2)
    if size % 2:
        graph.add_edge(0, size - 1)
    return graph


# Each family's share of the graphs, and how to draw a member.
FAMILIES: dict[str, tuple[float, Family]] = {
    "erdos-renyi": (0.2, lambda size, rng: nx.gnp_random_graph(size, rng.random(), seed=_seed(rng))),
    "barabasi-albert": (0.2, barabasi_albert),
    "tree": (0.15, tree),
    "caterpillar": (0.1, caterpillar),
    "lobster": (0.1, lobster),
    "grid": (0.05, lambda size, rng: nx.grid_2d_graph(*_sides(size))),
    "caveman": (0.05, lambda size, rng: nx.caveman_graph(*_sides(size))),
    "ladder": (0.05, ladder),
    "line": (0.05, lambda size, rng: nx.path_graph(size)),
    "star": (0.05, lambda size, rng: nx.star_graph(size - 1)),
}


def perturbed(adjacency: Array, rng: Rng) -> Array:
    """Drop a few edges and add a few. The draw is triangular, as published, so both are rare."""
    size = len(adjacency)
    present = int(adjacency.sum()) // 2
    absent = size * (size - 1) // 2 - present
    if present <= absent:
        keep, add = 0.9, 0.1 * present / absent
    else:
        keep, add = 0.9 + 0.1 * (present - absent) / present, 0.1
    half = rng.uniform(0, 0.5, (size, size))
    return (half + half.T < np.where(adjacency, keep, add)) & ~np.eye(size, dtype=bool)


def draw(size: int, rng: Rng) -> tuple[str, Array]:
    """A family's name, and the adjacency of a shuffled, perturbed member that has no isolated node."""
    name = list(FAMILIES)[rng.choice(len(FAMILIES), p=[share for share, _ in FAMILIES.values()])]
    _, family = FAMILIES[name]
    while True:
        order = rng.permutation(size)
        adjacency = perturbed(nx.to_numpy_array(family(size, rng), dtype=bool)[np.ix_(order, order)], rng)
        if adjacency.any(axis=0).all():
            return name, adjacency
