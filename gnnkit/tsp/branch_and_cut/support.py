"""The graph of the edges that an LP solution uses, and its contraction into groups of cities."""

from typing import NamedTuple

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.kernels import kernel

TOLERANCE = 1e-6


class Support(NamedTuple):
    """Node v's arcs are `start[v]:start[v + 1]`. Each edge appears from both ends."""

    start: Array
    neighbour: Array
    weight: Array


@kernel
def support_of(n: int, edges: Array, x: Array) -> Support:
    start = np.zeros(n + 1, np.int64)
    for edge in range(len(edges)):
        start[edges[edge, 0]] += 1
        start[edges[edge, 1]] += 1
    for node in range(n):
        start[node + 1] += start[node]
    neighbour, weight = np.zeros(start[n], np.int64), np.zeros(start[n])
    for edge in range(len(edges)):
        for end in range(2):
            node = edges[edge, end]
            start[node] -= 1
            neighbour[start[node]], weight[start[node]] = edges[edge, 1 - end], x[edge]
    return Support(start, neighbour, weight)


def shrink(graph: Support) -> tuple[Support, Array]:
    """Contract what hides no violated cut, such as paths of full edges. Also returns each city's node."""
    node_of = np.arange(len(graph.start) - 1)
    while True:
        smaller, group = contract(graph, _safe_pairs(graph))
        if len(smaller.start) == len(graph.start):
            return graph, node_of
        graph, node_of = smaller, group[node_of]


@kernel
def _safe_pairs(graph: Support) -> Array:
    """Padberg and Rinaldi's rule: join the ends of a full edge if a third node has weight 1 to the pair."""
    n = len(graph.start) - 1
    leader = np.arange(n)
    paired, pull = np.zeros(n, np.int64), np.zeros(n)
    for a in range(n):
        arcs = range(graph.start[a], graph.start[a + 1])
        for arc in arcs:
            pull[graph.neighbour[arc]] = graph.weight[arc]
        for arc in arcs:
            b = graph.neighbour[arc]
            if paired[a] or paired[b] or abs(graph.weight[arc] - 1) > TOLERANCE:
                continue
            for onward in range(graph.start[b], graph.start[b + 1]):
                third = graph.neighbour[onward]
                if third != a and graph.weight[onward] + pull[third] > 1 - TOLERANCE:
                    paired[a] = paired[b] = 1
                    leader[b] = a
        for arc in arcs:
            pull[graph.neighbour[arc]] = 0.0
    return leader


@kernel
def root_of(leader: Array, node: int) -> int:
    while leader[node] != node:
        leader[node] = leader[leader[node]]
        node = leader[node]
    return node


@kernel
def contract(graph: Support, leader: Array) -> tuple[Support, Array]:
    """One node for each tree of the forest `leader`. Also returns the new number of each old node."""
    n = len(leader)
    group = np.zeros(n, np.int64)
    first_member, next_member = np.zeros(n, np.int64), np.zeros(n, np.int64)
    groups = 0
    for node in range(n):
        if leader[node] == node:
            group[node], first_member[groups] = groups, -1
            groups += 1
    for node in range(n):
        group[node] = group[root_of(leader, node)]
        next_member[node], first_member[group[node]] = first_member[group[node]], node
    start = np.zeros(groups + 1, np.int64)
    neighbour, weight = np.zeros(len(graph.weight), np.int64), np.zeros(len(graph.weight))
    arc_to = np.zeros(groups, np.int64)
    arc_to.fill(-1)
    arcs = 0
    for new in range(groups):
        node = first_member[new]
        while node >= 0:
            for arc in range(graph.start[node], graph.start[node + 1]):
                other = group[graph.neighbour[arc]]
                if other != new:
                    if arc_to[other] < start[new]:
                        arc_to[other], neighbour[arcs] = arcs, other
                        arcs += 1
                    weight[arc_to[other]] += graph.weight[arc]
            node = next_member[node]
        start[new + 1] = arcs
    return Support(start, neighbour[:arcs], weight[:arcs]), group
