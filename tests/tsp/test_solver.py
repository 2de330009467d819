import csv
import gzip
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.tsp import MAX_CITIES, Instance, read_tsplib, solve
from gnnkit.tsp.branch_and_cut import search
from gnnkit.tsp.branch_and_cut.relaxation import Relaxation
from tests.tsp.oracles import LAYOUTS, cubic_matrix, held_karp, length_of, random_matrix, whole_distances

# d493 takes as long as all the other tests together: `benchmarks/tsp.py --tsplib` solves it.
TSPLIB = (
    "a280 att48 bayg29 bays29 berlin52 ch150 eil51 gr24 gr96 kroA100 kroA200 lin105 lin318 pcb442 pr76 "
    "rd100 si175 st70 tsp225 ulysses22"
)


def explicit(matrix):
    return Instance(np.zeros((len(matrix), 2)), "EXPLICIT", matrix)


@pytest.fixture
def poor_tours(monkeypatch):
    """A heuristic that only reads off the LP's edges, so that the proof has to find the optimum itself."""
    find_tour = search.find_tour

    def greedy_only(distances, ranked, neighbours, kicks, rng):
        return find_tour(distances, ranked, np.full_like(neighbours, -1), 0, rng)

    monkeypatch.setattr(search, "find_tour", greedy_only)


@pytest.fixture
def no_combs(monkeypatch):
    """Small instances then need branching."""
    monkeypatch.setattr(
        "gnnkit.tsp.branch_and_cut.violated_cuts.violated_combs",
        lambda graph, node_of, rng: np.zeros((0, len(node_of)), int),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_agrees_with_held_karp(layout):
    for n in range(1, 14):
        points = LAYOUTS[layout](np.random.default_rng(n), n)
        solution, distances = solve(points), cdist(points, points)
        assert sorted(solution.tour) == list(range(n))
        assert (solution.proven, solution.gap) == (True, 0)
        assert solution.length == pytest.approx(length_of(solution.tour, distances), rel=1e-12)
        rounding = n * 1e-6 * np.ptp(points, axis=0).max()
        assert solution.length == pytest.approx(held_karp(distances), abs=rounding)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_search_is_exact_in_whole_numbers(layout, poor_tours):
    for n in range(5, 14):
        distances = whole_distances(LAYOUTS[layout](np.random.default_rng(100 + n), n))
        tour, bound = search.branch_and_cut(distances)
        assert bound == length_of(tour, distances) == held_karp(distances)


@given(seed=st.integers(0, 2**32), n=st.integers(1, 12), largest=st.sampled_from([1, 3, 100, 10**9]))
def test_any_symmetric_matrix(poor_tours, seed, n, largest):
    matrix = random_matrix(np.random.default_rng(seed), n, largest)
    solution = solve(explicit(matrix))
    assert solution.proven
    assert solution.length == length_of(solution.tour, matrix) == held_karp(matrix)


@pytest.mark.parametrize("frontier_bytes", [0, 1e9])
def test_branching_finds_the_optimum(poor_tours, no_combs, monkeypatch, frontier_bytes):
    monkeypatch.setattr(search, "_FRONTIER_BYTES", frontier_bytes)
    splits, save = [], Relaxation.save
    monkeypatch.setattr(Relaxation, "save", lambda lp: splits.append(1) or save(lp))
    for seed in range(25):
        matrix = cubic_matrix(np.random.default_rng(seed), 12)
        tour, bound = search.branch_and_cut(matrix)
        assert bound == length_of(tour, matrix) == held_karp(matrix)
    assert len(splits) > 20


def test_wrong_duals_from_the_lp_cannot_prove_a_wrong_tour(poor_tours, monkeypatch):
    rng, honest = np.random.default_rng(0), Relaxation.solve

    def sloppy(lp):
        optimum = honest(lp)
        return optimum and optimum._replace(
            value=1.05 * optimum.value, duals=optimum.duals + rng.normal(0, 2, len(optimum.duals))
        )

    monkeypatch.setattr(Relaxation, "solve", sloppy)
    for seed in range(6):
        matrix = cubic_matrix(np.random.default_rng(seed), 9)
        tour, bound = search.branch_and_cut(matrix, 2000)
        assert bound == length_of(tour, matrix) == held_karp(matrix)


def test_a_false_claim_of_infeasibility_proves_nothing(poor_tours, monkeypatch):
    monkeypatch.setattr(Relaxation, "solve", lambda lp: None)
    with pytest.raises(GnnkitError, match="HiGHS failed"):
        solve(explicit(cubic_matrix(np.random.default_rng(0), 12)))


@pytest.mark.parametrize("name", TSPLIB.split())
def test_tsplib_optima(real_data, name):
    with (real_data / "tsplib/optima.csv").open() as file:
        optimum = {row["name"]: int(row["optimum"]) for row in csv.DictReader(file)}[name]
    solution = solve(read_tsplib(real_data / f"tsplib/{name}.tsp"))
    assert (solution.length, solution.proven) == (optimum, True)


@pytest.mark.parametrize(
    ("name", "count", "shorter"),
    [
        ("tsp50_concorde_first256", 64, 0),
        ("tsp200_concorde_first32", 8, 5),
        ("tsp500_concorde_first16", 2, 2),
    ],
)
def test_no_longer_than_the_published_labels(real_data, name, count, shorter):
    savings = []
    for line in gzip.decompress((real_data / f"tsp_concorde/{name}.txt.gz").read_bytes()).splitlines()[
        :count
    ]:
        coordinates, tour = line.split(b"output")
        points = np.array(coordinates.split(), float).reshape(-1, 2)
        label = length_of(np.array(tour.split()[:-1], int) - 1, cdist(points, points))
        savings.append(label - solve(points).length)
        assert savings[-1] >= -1e-6 * len(points)
    assert sum(saving > 1e-5 for saving in savings) >= shorter


@pytest.mark.parametrize("extra", [[], [[0.15, 0]], [[0.1, 0], [0.3, 0.2], [0, 0.05]]])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e12, 0), (1, -1e6)])
def test_a_small_square_does_not_collapse(extra, scale, offset):
    points = np.array([[0, 0], [0.3, 0.3], [0.3, 0], [0, 0.3], *extra]) * scale + offset
    assert solve(points).length == pytest.approx(1.2 * scale, rel=1e-8, abs=0)


def test_large_instances_with_known_answers():
    rng = np.random.default_rng(0)
    on_a_line = rng.random((200, 1)) * [3, 4]
    odd_grid = np.indices((9, 11)).reshape(2, -1).T
    corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0], [0.5, 0]])[rng.integers(5, size=500)]
    for points, length in [
        (on_a_line, 5 / 2 * np.ptp(on_a_line[:, 1])),
        (odd_grid, 98 + 2**0.5),
        (corners, 4),
    ]:
        solution = solve(points)
        assert solution.proven
        assert solution.length == pytest.approx(length, abs=1e-3)


def test_the_tour_is_canonical_and_ignores_the_order_of_cities():
    rng = np.random.default_rng(3)
    points, order = rng.random((60, 2)), rng.permutation(60)
    plain, shuffled = solve(points).tour, solve(points[order]).tour
    assert all(tour[0] == 0 and tour[1] < tour[-1] for tour in (plain, shuffled))

    def edges(tour):
        return {frozenset(pair) for pair in zip(tour, np.roll(tour, 1), strict=True)}

    assert edges(plain) == edges(order[shuffled])


@pytest.mark.parametrize("limit", [0, 1, 3, 8])
def test_limited_work_gives_a_true_gap_and_the_same_tour(limit):
    points = np.random.default_rng(1).random((150, 2))
    distances = whole_distances(points)
    limited = solve(points, max_lp_solves=limit)
    length = length_of(limited.tour, distances)
    assert not limited.proven
    assert 0 < length * (1 - limited.gap) <= length_of(solve(points).tour, distances) <= length
    assert np.array_equal(limited.tour, solve(points, max_lp_solves=limit).tour)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([], "shape"),
        ([[0, 1, 2]], r"shape \(n, 2\)"),
        ([[0, 1], [2]], "array of numbers"),
        ([["a", "b"]], "array of numbers"),
        ([[0, 0], [1, np.nan]], r"point 1 is \(1.0, nan\)"),
        ([[np.inf, 0]], "must be finite"),
        (np.zeros((MAX_CITIES + 1, 2)), f"limit of {MAX_CITIES}"),
        (explicit(np.array([[0, 1], [2, 0]])), "symmetric"),
        (explicit(np.array([[0, 1.5], [1.5, 0]])), "whole"),
    ],
)
def test_bad_points(points, cause):
    with pytest.raises(InputError, match=cause):
        solve(points)


def test_reading_files_needs_no_solver():
    code = "import sys, gnnkit.datasets.tsp.source; print({'numba', 'highspy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
