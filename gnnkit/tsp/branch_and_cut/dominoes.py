"""Candidate teeth for combs: pairs of adjacent node sets that, like their union, have light borders."""

from typing import NamedTuple

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.kernels import kernel

_TRIALS = 8
_NOISE = 0.7
_MAX_SLACK = 0.7


class Dominoes(NamedTuple):
    halves: Array  # (count, 2, words): two bit sets of nodes
    slack: Array  # x(out of the tooth) + x(between its halves) - 3
    size: Array  # in cities
    cycles: Array  # the sum over GF(2) of the cycle vectors of the edges between the halves


def find_dominoes(edges: Array, x: Array, cycles: Array, cities: Array, rng: np.random.Generator) -> Dominoes:
    """The tightest domino found for each cycle vector, on a graph whose nodes hold `cities` cities each."""
    room = 6 * _TRIALS * len(edges)
    found = Dominoes(
        np.empty((room, 2, (len(cities) + 63) // 64), np.int64),
        np.empty(room),
        np.empty(room, np.int64),
        np.empty((room, cycles.shape[1]), np.int64),
    )
    count = 0
    for _ in range(_TRIALS):
        noise = _NOISE * rng.random() * rng.random(len(edges))
        count = _agglomerate(edges.copy(), x.copy(), cycles.copy(), cities.copy(), noise, found, count)
    fingerprint = fingerprints(found.cycles[:count])
    ranked = np.argsort(found.slack[:count] + 1e-4 * found.size[:count], kind="stable")
    best = ranked[np.unique(fingerprint[ranked], return_index=True)[1]]
    return Dominoes(*(column[best] for column in found))


@kernel
def fingerprints(rows: Array) -> Array:
    hashes = np.zeros(len(rows), np.int64)
    for row in range(len(rows)):
        for word in range(rows.shape[1]):
            mixed = (hashes[row] ^ rows[row, word]) * 0x5851F42D4C957F2D
            hashes[row] = (mixed ^ (mixed >> 29)) * 0x14057B7EF767814F + word
    return hashes


@kernel
def _agglomerate(
    edges: Array, x: Array, cycles: Array, cities: Array, noise: Array, found: Dominoes, count: int
) -> int:
    """Keep merging the two clusters whose union has the lightest border, noting adjacent pairs on the way."""
    n, words, live = len(cities), found.halves.shape[2], len(edges)
    members, border = np.zeros((n, words), np.int64), np.zeros(n)
    half_of_all = 0.0
    for node in range(n):
        members[node, node >> 6] = 1 << (node & 63)
        border[node] = 2.0
        half_of_all += cities[node] / 2
    edge_to = np.zeros(n, np.int64)
    newest, is_first_trial = -1, count == 0
    while True:
        best, lightest = -1, 4.0
        for edge in range(live):
            a, b = edges[edge, 0], edges[edge, 1]
            edge_to[a] = edge_to[b] = -1
            size = cities[a] + cities[b]
            slack = border[a] + border[b] - x[edge] - 3
            is_new = a == newest or (newest < 0 and is_first_trial)
            if is_new and slack < _MAX_SLACK and size < 2 * half_of_all and count < len(found.slack):
                found.slack[count], found.size[count] = max(slack, 0.0), size
                for word in range(words):
                    found.halves[count, 0, word] = members[a, word]
                    found.halves[count, 1, word] = members[b, word]
                for word in range(cycles.shape[1]):
                    found.cycles[count, word] = cycles[edge, word]
                count += 1
            union_border = border[a] + border[b] - 2 * x[edge] + noise[edge]
            if union_border < lightest and size <= half_of_all:
                best, lightest = edge, union_border
        if best < 0:
            return count
        newest, gone = edges[best, 0], edges[best, 1]
        border[newest] += border[gone] - 2 * x[best]
        cities[newest] += cities[gone]
        for word in range(words):
            members[newest, word] |= members[gone, word]
        live = _merge_edges(edges, x, cycles, noise, live, newest, gone, edge_to)


@kernel
def _merge_edges(
    edges: Array, x: Array, cycles: Array, noise: Array, live: int, kept: int, gone: int, edge_to: Array
) -> int:
    """Give `gone`'s edges to `kept`, as their first end, and add up parallel ones. Returns the new count."""
    edge = 0
    while edge < live:
        a, b = edges[edge, 0], edges[edge, 1]
        a_merged, b_merged = (a == kept) | (a == gone), (b == kept) | (b == gone)
        if not (a_merged | b_merged):
            edge += 1
            continue
        if a_merged != b_merged:
            other = b if a_merged else a
            twin = edge_to[other]
            if twin < 0:
                edges[edge, 0], edges[edge, 1], edge_to[other] = kept, other, edge
                edge += 1
                continue
            x[twin] += x[edge]
            for word in range(cycles.shape[1]):
                cycles[twin, word] ^= cycles[edge, word]
        live -= 1
        edges[edge, 0], edges[edge, 1] = edges[live, 0], edges[live, 1]
        x[edge], noise[edge] = x[live], noise[live]
        for word in range(cycles.shape[1]):
            cycles[edge, word] = cycles[live, word]
    return live
