"""On a large graph, `walk` works only as far as its walks reach."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from gnnkit.core.errors import InputError
from gnnkit.data.columns import concatenate
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.features import walk


def returns(size, src, dst, steps):
    return walk.compute(concatenate([GraphRecord(size, np.array(src), np.array(dst))], Schema(())), steps)


def test_a_ring_too_large_for_full_rows_has_the_binomial_returns(monkeypatch):
    monkeypatch.setattr(walk, "_by_full_columns", None)
    nodes = np.arange(50_000)
    found = returns(len(nodes), [*nodes, *np.roll(nodes, 1)], [*np.roll(nodes, 1), *nodes], 8)
    expected = [0 if steps % 2 else math.comb(steps, steps // 2) / 2**steps for steps in range(1, 9)]
    assert (found == np.float32(expected)).all()


@pytest.mark.parametrize("seed", range(3))
def test_sparse_rows_give_the_diagonals_of_the_powers(seed):
    adjacency = nx.to_numpy_array(nx.gnm_random_graph(40, 90, seed, directed=True))
    transition, found = adjacency / np.maximum(adjacency.sum(1), 1)[:, None], np.empty((40, 6))
    walk._by_sparse_rows(sparse.csr_array(transition), found, block=7)
    expected = np.column_stack([np.linalg.matrix_power(transition, k).diagonal() for k in range(1, 7)])
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_hours_of_work_are_refused_with_the_cost():
    src, dst = np.random.default_rng(0).integers(100_000, size=(2, 500_000))
    with pytest.raises(InputError, match=r"walk:400 would take about 2e\+13 multiplications"):
        returns(100_000, src, dst, 400)
