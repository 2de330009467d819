import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.tsp.branch_and_cut.cuts import HANDLE, SECOND_HALF, Cuts, activities, right_hand_sides
from gnnkit.tsp.branch_and_cut.pricing import Edges, price
from gnnkit.tsp.branch_and_cut.violated_cuts import Separator
from gnnkit.tsp.heuristic import find_tour
from tests.tsp.oracles import held_karp, length_of, random_matrix

N = 7
EDGES = np.array(list(itertools.combinations(range(N), 2)))
seeds = st.integers(0, 2**32)


def incidence(tour):
    used = np.zeros((len(tour), len(tour)))
    used[tour, np.roll(tour, 1)] = 1
    return (used + used.T)[np.triu_indices(len(tour), 1)]


TOURS = np.array([incidence([0, *rest]) for rest in itertools.permutations(range(1, N))])


def random_labels(rng, count):
    """Any sets at all, many of which are no valid cut."""
    labels = rng.integers(2, size=(count, N)) * HANDLE
    for label in labels:
        for tooth in range(rng.integers(6)):
            inside = rng.random(N) < rng.random()
            label |= inside << tooth | rng.integers(2, size=N) << (tooth + SECOND_HALF)
    return labels


@given(seeds)
def test_no_labels_at_all_can_cut_off_a_tour(seed):
    labels = random_labels(np.random.default_rng(seed), 200)
    rhs = right_hand_sides(labels)
    least = np.min([activities(labels, EDGES, tour) for tour in TOURS], axis=0)
    assert (least >= rhs).all()
    assert (least == rhs)[rhs > 2].any()


@given(seeds)
def test_sparse_rows_and_columns_say_what_the_cuts_say(seed):
    rng = np.random.default_rng(seed)
    cuts, tour = Cuts.from_labels(random_labels(rng, 10), EDGES), TOURS[rng.integers(len(TOURS))]

    def dense(starts, indices, values, width):
        matrix = np.zeros((len(starts), width))
        matrix[np.repeat(np.arange(len(starts)), np.diff([*starts, len(values)])), indices] = values
        return matrix

    rows, columns = dense(*cuts.rows(EDGES), len(EDGES)), dense(*cuts.columns(EDGES), N + len(cuts))
    assert np.array_equal(rows @ tour - cuts.shifted_rhs, activities(cuts.labels, EDGES, tour) - cuts.rhs)
    assert np.array_equal(tour @ columns, [*[2] * N, *(rows @ tour)])


@given(seeds, st.sampled_from([-np.inf, 0.0, np.inf]))
def test_any_duals_bound_every_tour(seed, exact_below):
    rng = np.random.default_rng(seed)
    distances, cuts = random_matrix(rng, N, 100), Cuts.from_labels(random_labels(rng, 20), EDGES)
    edges = Edges(EDGES[:10], np.zeros(10), np.ones(10), EDGES[10:])
    duals = np.concatenate([rng.normal(15, 10, N), rng.normal(0, 1, len(cuts))])
    prices = price(distances, edges, cuts, duals, exact_below)
    reduced = np.concatenate([prices.in_lp, prices.reserve])
    # What the fixing of edges relies on: each edge at its worse value adds its reduced cost.
    surcharge = TOURS @ np.maximum(reduced, 0) + (1 - TOURS) @ np.maximum(-reduced, 0)
    assert (TOURS @ distances[tuple(EDGES.T)] >= prices.bound + surcharge).all()


@given(seeds, st.integers(8, 40))
def test_subtour_separation_misses_no_light_cut(seed, n):
    rng, x = np.random.default_rng(seed), 0
    order = rng.permutation(n)
    for share in rng.dirichlet(np.ones(4)):
        start, stop = np.sort(rng.integers(n, size=2))
        order[start:stop] = rng.permutation(order[start:stop])
        cycles = np.split(order, [rng.integers(3, n - 2)] if rng.random() < 0.5 else [])
        used = np.zeros((n, n))
        for cycle in cycles:
            used[cycle, np.roll(cycle, 1)] = share
        x = x + used + used.T
    edges = np.ascontiguousarray(np.argwhere(np.triu(x)))
    graph = nx.from_numpy_array(x)
    lightest = nx.stoer_wagner(graph)[0] if nx.is_connected(graph) else 0
    cuts = Separator(n, rng).violated(edges, x[tuple(edges.T)], subtours_only=True)
    borders = [nx.cut_size(graph, np.flatnonzero(label), weight="weight") for label in cuts.labels]
    assert all(border < 2 for border in borders)
    assert borders or lightest > 2 - 1e-3


def separate(weights):
    edges, x = np.array(list(weights)), np.array(list(weights.values()), float)
    assert (np.bincount(edges.ravel(), x.repeat(2)) == 2).all()
    cuts = Separator(edges.max() + 1, np.random.default_rng(0)).violated(edges, x, subtours_only=False)
    return cuts.rhs, cuts.rhs - activities(cuts.labels, edges, x)


TRIANGLES = dict.fromkeys([(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5)], 0.5)


def test_finds_the_blossom_of_two_half_triangles():
    rhs, violation = separate(TRIANGLES | {(0, 3): 1, (1, 4): 1, (2, 5): 1})
    assert (rhs[0], violation[0]) == (10, 1)


def test_finds_a_comb_that_is_no_blossom():
    # City 0 of the blossom above is now a full edge, 0-6, and its tooth is two half edges.
    weights = TRIANGLES | {(1, 4): 1, (2, 5): 1, (0, 6): 1, (0, 3): 0.5, (6, 3): 0.5, (6, 2): 0.5}
    del weights[0, 2]
    rhs, violation = separate(weights)
    assert (rhs[0], violation[0]) == (10, 1)


@pytest.mark.parametrize("n", [5, 6, 8, 11])
def test_the_heuristic_solves_tiny_instances(n):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        distances = random_matrix(rng, n, 1000)
        everyone = (np.arange(n)[:, None] + np.arange(1, n)) % n
        tour = find_tour(distances, np.zeros((0, 2), np.int64), everyone, 200, rng)
        assert sorted(tour) == list(range(n))
        assert length_of(tour, distances) == held_karp(distances)
