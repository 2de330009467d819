import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.data.schema import Schema
from gnnkit.features import edge_walk, spectrum
from gnnkit.features.registry import with_feature_fields, with_traits
from gnnkit.nn.encoders import Encoder
from tests.graphs import awkward_batch
from tests.models.classic_helpers import adjacency, batch_of, columns_of


def assert_walks_are_powers(g):
    leaving = adjacency(g).T
    walk = leaving / leaving.sum(1, keepdim=True).clamp(min=1)
    expected = torch.stack([walk.matrix_power(k)[g.src, g.dst] for k in (1, 2, 3)], 1)
    np.testing.assert_allclose(edge_walk.compute(columns_of(g), 3), expected, atol=1e-7)


@given(st.integers(0, 1000))
def test_an_edges_walks_are_entries_of_the_powers(seed):
    assert_walks_are_powers(awkward_batch(seed))


def test_a_large_graph_is_walked_in_blocks(monkeypatch):
    monkeypatch.setattr(edge_walk, "_BLOCK_VALUES", 4000)
    assert_walks_are_powers(batch_of([nx.gnm_random_graph(230, 900, seed=0, directed=True)]))


@given(st.integers(0, 1000))
def test_the_spectrum_is_that_of_networkxs_laplacian(seed):
    graph = nx.gnp_random_graph(1 + seed % 9, 0.4, seed=seed)
    vectors, values = np.split(spectrum.compute(columns_of(batch_of([graph])), 5), 2, axis=1)
    count, laplacian = min(5, len(graph)), nx.laplacian_matrix(graph).toarray()
    expected = [*np.linalg.eigvalsh(laplacian)[:5], *[-1] * (5 - count)]
    np.testing.assert_allclose(values, np.tile(expected, (len(graph), 1)), atol=1e-5)
    np.testing.assert_allclose(laplacian @ vectors, vectors * values, atol=1e-5)
    np.testing.assert_allclose(vectors.T @ vectors, np.diag(np.arange(5) < count), atol=1e-5)


def test_eigenpairs_are_summed_without_the_missing_ones_and_only_entries_flip():
    torch.manual_seed(0)
    encoder = Encoder(with_traits(with_feature_fields(Schema(()), ["spectrum:2"]), ["spectrum:2"]).fields, 6)
    first, second = encoder.maps[0].children()

    def mlp(entry, value):
        return second(first(torch.tensor([[entry, value]])).relu()).relu()

    row = {"spectrum": torch.tensor([[0.5, 0.0, 3.0, -1.0]])}
    assert torch.allclose(encoder.eval()(row, 1), mlp(0.5, 3.0))
    drawn = sorted({encoder.train()(row, 1).sum().item() for _ in range(20)})
    assert drawn == pytest.approx(sorted(mlp(sign * 0.5, 3.0).sum().item() for sign in (1, -1)))
