"""Separation of blossoms, combs and their domino-parity generalisation, by linear algebra over GF(2).

Choose some edges F and an odd number of dominoes. They make a cut of `cuts.py` exactly if F and the
edges between the dominoes' halves add up, modulo 2, to the border of some set: the handle. A border
is an edge set that meets every cycle evenly, so each edge and domino gets a bit vector, with a bit
for each cycle of a basis, and the chosen vectors must sum to zero. The cut is violated by 1 less x(F)
and the dominoes' slacks. Gaussian elimination that takes light vectors first finds such light sums.
"""

from typing import NamedTuple

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.cuts import HANDLE, MAX_TEETH, SECOND_HALF
from gnnkit.tsp.branch_and_cut.dominoes import Dominoes, find_dominoes
from gnnkit.tsp.branch_and_cut.support import Support
from gnnkit.tsp.kernels import count_ones, kernel, lowest_one

_TRIALS = 6  # eliminations, each in a more shuffled order
_NOISE = 0.2
_MIN_VIOLATION = 0.02
_MAX_PARTS = 64
# Few and small teeth make sparse rows, which are worth a little violation.
_COST_PER_TOOTH = 0.04
_COST_PER_CITY = 0.002
_MOST_CUTS = 40
_MOST_SHARED = 0.5


class _Tree(NamedTuple):
    order: Array  # the nodes, parents first
    parent: Array
    parent_edge: Array


def violated_combs(graph: Support, node_of: Array, rng: np.random.Generator) -> Array:
    """Labels, over the cities, of violated cuts of the shrunk graph; none if it is not connected."""
    cities = np.bincount(node_of)
    tails = np.repeat(np.arange(len(cities)), np.diff(graph.start))
    forward = tails < graph.neighbour
    edges, x = np.column_stack([tails[forward], graph.neighbour[forward]]), graph.weight[forward]
    tree = _spanning_tree(len(cities), edges)
    if len(tree.order) < len(cities) or len(cities) < 6:
        return np.zeros((0, len(node_of)), np.int64)
    cycles = _cycle_vectors(edges, tree)
    dominoes = find_dominoes(edges, x, cycles, cities, rng)

    # A sum's parts are numbered with the edges first, then the dominoes.
    vectors = np.concatenate([cycles, dominoes.cycles])
    weight = np.concatenate([x, dominoes.slack])
    cost = np.concatenate([x, dominoes.slack + _COST_PER_TOOTH + _COST_PER_CITY * dominoes.size])
    usable = np.flatnonzero(weight < 1 - _MIN_VIOLATION)
    trials = []
    for trial in range(_TRIALS):
        noisy = cost[usable] + _NOISE * trial / _TRIALS * rng.random(len(usable))
        order = usable[np.argsort(noisy, kind="stable")]
        trials.append(_light_odd_sums(vectors, weight, order, len(edges)))
    sums = np.concatenate(trials)
    total_cost = np.append(cost, 0.0)[sums].sum(axis=1)
    chosen = _varied(sums[np.argsort(total_cost, kind="stable")], len(weight))
    return _labels(chosen, dominoes, tree, len(edges)).take(node_of, axis=1)


@kernel
def _spanning_tree(n: int, edges: Array) -> _Tree:
    order, parent, parent_edge = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    reached = np.zeros(n, np.int64)
    reached[0] = 1
    count, before = 1, 0
    while count > before:
        before = count
        for edge in range(len(edges)):
            a, b = edges[edge, 0], edges[edge, 1]
            if reached[a] != reached[b]:
                child = b if reached[a] else a
                order[count], parent[child], parent_edge[child] = child, a + b - child, edge
                reached[child] = 1
                count += 1
    return _Tree(order[:count], parent, parent_edge)


@kernel
def _cycle_vectors(edges: Array, tree: _Tree) -> Array:
    """For each edge, the fundamental cycles that pass through it."""
    n = len(tree.order)
    words = (len(edges) - n) // 64 + 1
    vectors, leaving = np.zeros((len(edges), words), np.int64), np.zeros((n, words), np.int64)
    in_tree = np.zeros(len(edges), np.int64)
    for place in range(1, n):
        in_tree[tree.parent_edge[tree.order[place]]] = 1
    cycle = 0
    for edge in range(len(edges)):
        if not in_tree[edge]:
            word, bit = cycle >> 6, 1 << (cycle & 63)
            vectors[edge, word] = bit
            leaving[edges[edge, 0], word] ^= bit
            leaving[edges[edge, 1], word] ^= bit
            cycle += 1
    for place in range(n - 1, 0, -1):
        node = tree.order[place]
        for word in range(words):
            vectors[tree.parent_edge[node], word] = leaving[node, word]
            leaving[tree.parent[node], word] ^= leaving[node, word]
    return vectors


@kernel
def _light_odd_sums(vectors: Array, weight: Array, order: Array, first_domino: int) -> Array:
    """Zero sums with an odd number of dominoes and a weight below 1, as rows of parts padded with -1.

    Each vector either joins the basis or is a sum of lighter ones, which makes a candidate.
    """
    words = vectors.shape[1]
    # A row of `reduced` is a vector, then the set of basis members that add up to it.
    reduced, row = np.zeros((64 * words, 2 * words), np.int64), np.zeros(2 * words, np.int64)
    member = np.zeros(64 * words, np.int64)
    taken, is_domino = np.zeros(words, np.int64), np.zeros(words, np.int64)
    sums = np.empty((len(order), _MAX_PARTS), np.int64)
    count = 0
    for part in order:
        for word in range(words):
            row[word], row[words + word] = vectors[part, word], 0
        independent = False
        for word in range(words):
            while row[word] and not independent:
                bit = row[word] & -row[word]
                pivot = 64 * word + lowest_one(bit)
                if taken[word] & bit:
                    for other in range(word, 2 * words):
                        row[other] ^= reduced[pivot, other]
                else:
                    independent = True
                    member[pivot] = part
                    taken[word] |= bit
                    is_domino[word] |= bit if part >= first_domino else 0
                    row[words + word] |= bit
                    for other in range(2 * words):
                        reduced[pivot, other] = row[other]
        if independent:
            continue
        teeth, parts = int(part >= first_domino), 1
        for word in range(words):
            teeth += count_ones(row[words + word] & is_domino[word])
            parts += count_ones(row[words + word])
        if teeth % 2 == 0 or teeth < 3 or teeth > MAX_TEETH or parts > _MAX_PARTS:
            continue
        sums[count, 0], total, filled = part, weight[part], 1
        for word in range(words):
            bits = row[words + word]
            while bits:
                sums[count, filled] = member[64 * word + lowest_one(bits)]
                total += weight[sums[count, filled]]
                filled += 1
                bits &= bits - 1
        if total < 1 - _MIN_VIOLATION:
            for slot in range(filled, _MAX_PARTS):
                sums[count, slot] = -1
            count += 1
    return sums[:count]


@kernel
def _varied(sums: Array, parts: int) -> Array:
    """The first sums that do not share most of their parts with any one chosen before."""
    chosen = np.zeros((_MOST_CUTS, _MAX_PARTS), np.int64)
    holds = np.zeros((_MOST_CUTS, parts), np.int8)
    count = 0
    for row in range(len(sums)):
        length = 0
        while length < _MAX_PARTS and sums[row, length] >= 0:
            length += 1
        is_new = count < _MOST_CUTS
        for earlier in range(count if is_new else 0):
            shared = 0
            for slot in range(length):
                shared += holds[earlier, sums[row, slot]]
            if shared > _MOST_SHARED * length:
                is_new = False
                break
        if is_new:
            for slot in range(_MAX_PARTS):
                chosen[count, slot] = sums[row, slot]
            for slot in range(length):
                holds[count, sums[row, slot]] = 1
            count += 1
    return chosen[:count]


@kernel
def _labels(sums: Array, dominoes: Dominoes, tree: _Tree, first_domino: int) -> Array:
    n = len(tree.order)
    labels = np.zeros((len(sums), n), np.int64)
    for cut in range(len(sums)):
        label, in_f = labels[cut], np.zeros(first_domino, np.int64)
        tooth = 1
        for part in sums[cut]:
            if part >= first_domino:
                for half in range(2):
                    for word in range(dominoes.halves.shape[2]):
                        nodes = dominoes.halves[part - first_domino, half, word]
                        while nodes:
                            label[64 * word + lowest_one(nodes)] |= tooth | (half * tooth) << SECOND_HALF
                            nodes &= nodes - 1
                tooth <<= 1
            elif part >= 0:
                in_f[part] = 1
        # Down the tree, the handle's border lies wherever F and the halves' borders add up to 1.
        for place in range(1, n):
            node = tree.order[place]
            mine, parents = label[node], label[tree.parent[node]]
            crossings = in_f[tree.parent_edge[node]] + count_ones(
                mine & parents & ((mine ^ parents) >> SECOND_HALF)
            )
            label[node] |= (parents ^ crossings * HANDLE) & HANDLE
    return labels
