import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.features import overlap
from gnnkit.features.registry import computed_features
from gnnkit.graph import Graph
from tests.graphs import awkward_batch
from tests.models.classic_helpers import batch_of, columns_of, overlap_by_sets


@given(st.integers(0, 999))
def test_counts_equal_those_of_set_intersections(seed):
    g = awkward_batch(seed)
    assert overlap.compute(columns_of(g)).tolist() == overlap_by_sets(g)


@pytest.mark.parametrize("lambda_", [1, 2])
def test_omega_has_the_check_values(lambda_):
    def highest_omega(graph):
        nodes, edges = computed_features(columns_of(batch_of([graph])), ["overlap"]).edge["overlap"].T
        return (edges / (nodes * (nodes - 1)) * nodes**lambda_).max()

    assert highest_omega(nx.cycle_graph(4)) == pytest.approx(2**lambda_ / 2)
    assert highest_omega(nx.cycle_graph(3)) == pytest.approx(3**lambda_ / 2)
    assert highest_omega(nx.diamond_graph()) == pytest.approx(5 * 4**lambda_ / 12)


def test_graphs_without_edges_have_no_rows():
    assert overlap.compute(columns_of(Graph.from_edges([], [], [1, 3]))).shape == (0, 2)
