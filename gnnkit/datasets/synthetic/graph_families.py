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


def erdos_renyi(size: int, rng: Rng) -> nx.Graph:
    return nx.gnp_random_graph(size, rng.random(), seed=_seed(rng))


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


def grid(size: int, rng: Rng) -> nx.Graph:
    return nx.grid_2d_graph(*_sides(size))


def caveman(size: int, rng: Rng) -> nx.Graph:
    return nx.caveman_graph(*_sides(size))


def ladder(size: int, rng: Rng) -> nx.Graph:
    graph = nx.ladder_graph(size // 2)
    if size % 2:
        graph.add_edge(0, size - 1)
    return graph


def line(size: int, rng: Rng) -> nx.Graph:
    return nx.path_graph(size)


def star(size: int, rng: Rng) -> nx.Graph:
    return nx.star_graph(size - 1)


SHARES: dict[Family, float] = {
    erdos_renyi: 0.2,
    barabasi_albert: 0.2,
    tree: 0.15,
    caterpillar: 0.1,
    lobster: 0.1,
    grid: 0.05,
    caveman: 0.05,
    ladder: 0.05,
    line: 0.05,
    star: 0.05,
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
    family = list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]
    while True:
        order = rng.permutation(size)
        adjacency = perturbed(nx.to_numpy_array(family(size, rng), dtype=bool)[np.ix_(order, order)], rng)
        if adjacency.any(axis=0).all():
            return family.__name__.replace("_", "-"), adjacency
