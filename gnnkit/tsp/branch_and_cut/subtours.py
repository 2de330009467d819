"""Sets for subtour cuts: from a minimum cut search that keeps the light cuts it meets, and from a tree."""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.support import TOLERANCE, Support, contract, root_of
from gnnkit.tsp.kernels import kernel

_VIOLATED_BELOW = 2 - 1e-3


@kernel
def violated_subtours(graph: Support) -> Array:
    """Sets of nodes, a row each, with less than 2 on their border. There is a row if any such set exists."""
    n = len(graph.start) - 1
    found = np.zeros((2 * n, n), np.int8)
    count = 0
    node_of = np.arange(n)
    # A set is kept only if it beats those kept inside it, or near copies would flood the LP.
    to_beat = np.zeros(n)
    to_beat.fill(_VIOLATED_BELOW)
    while len(graph.start) > 2:
        size = len(graph.start) - 1
        border = np.zeros(size)
        for node in range(size):
            for arc in range(graph.start[node], graph.start[node + 1]):
                border[node] += graph.weight[arc]
            if border[node] < to_beat[node]:
                to_beat[node] = border[node] - 0.01
                for member in range(n):
                    found[count, member] = node_of[member] == node
                count += 1
        leader = np.arange(size)
        if not _join_heavy_pairs(graph, border, leader):
            _join_inseparable(graph, leader)
        graph, group = contract(graph, leader)
        inherited = np.zeros(size)
        inherited.fill(_VIOLATED_BELOW)
        for node in range(size):
            inherited[group[node]] = min(inherited[group[node]], to_beat[node])
        to_beat = inherited
        for member in range(n):
            node_of[member] = group[node_of[member]]
    return found[:count]


@kernel
def _join_heavy_pairs(graph: Support, border: Array, leader: Array) -> bool:
    """A node with half its border on one edge can follow that edge across any cut at no cost."""
    paired = np.zeros(len(leader), np.int64)
    joined = False
    for a in range(len(leader)):
        for arc in range(graph.start[a], graph.start[a + 1]):
            b = graph.neighbour[arc]
            if (
                not (paired[a] or paired[b])
                and 2 * graph.weight[arc] >= min(border[a], border[b]) - TOLERANCE
            ):
                paired[a] = paired[b] = 1
                leader[b] = a
                joined = True
    return joined


@kernel
def _join_inseparable(graph: Support, leader: Array) -> None:
    """One pass of Nagamochi and Ibaraki: in maximum adjacency order, attachment bounds the cut from below."""
    n = len(leader)
    attachment = np.zeros(n)
    previous = node = 0
    for _ in range(n - 1):
        attachment[node] = -1.0
        for arc in range(graph.start[node], graph.start[node + 1]):
            other = graph.neighbour[arc]
            if attachment[other] >= 0:
                attachment[other] += graph.weight[arc]
                if attachment[other] >= _VIOLATED_BELOW:
                    leader[root_of(leader, other)] = root_of(leader, node)
        previous = node
        for other in range(n):
            if attachment[other] > attachment[node]:
                node = other
    # The lightest cut between the last two is the last one's border, which the caller has seen.
    leader[root_of(leader, node)] = root_of(leader, previous)


@kernel
def spanning_tree_sides(distances: Array) -> Array:
    """For each edge of a minimum spanning tree, the cities beyond it."""
    n = len(distances)
    order, parent, reach = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n)
    reach.fill(np.inf)
    beyond = np.zeros((n, n), np.int8)
    for step in range(n):
        city, nearest = order[step], -1
        beyond[city, city] = 1
        for other in range(n):
            if not beyond[other, other]:
                if distances[city, other] < reach[other]:
                    reach[other], parent[other] = distances[city, other], city
                if nearest < 0 or reach[other] < reach[nearest]:
                    nearest = order[step + 1] = other
    for step in range(n - 1, 0, -1):
        for other in range(n):
            beyond[parent[order[step]], other] |= beyond[order[step], other]
    return beyond[1:]
