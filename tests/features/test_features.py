import shutil
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.data.columns import concatenate
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.generation.generate import generate
from gnnkit.features import laplacian, walk
from gnnkit.features.registry import computed_features, stored_features, with_feature_fields


def columns(*graphs):
    records = []
    for graph in map(nx.convert_node_labels_to_integers, graphs):
        src, dst = np.array(list(graph.to_directed().edges()), int).reshape(-1, 2).T
        records.append(GraphRecord(len(graph), src, dst))
    return concatenate(records, Schema(()))


def feature(request, *graphs):
    return computed_features(columns(*graphs), [request]).node[request.partition(":")[0]]


def assert_lowest_eigenvectors(graph, count):
    vectors = feature(f"laplacian:{count}", graph).astype(float)
    matrix = nx.normalized_laplacian_matrix(graph.to_undirected()).toarray()
    np.fill_diagonal(matrix, 1)  # networkx has 0 for an isolated node
    values = np.linalg.eigvalsh(matrix)[1 : count + 1]
    used, padding = vectors[:, : len(values)], vectors[:, len(values) :]
    np.testing.assert_allclose(matrix @ used, used * values, atol=1e-6)
    np.testing.assert_allclose(used.T @ used, np.eye(len(values)), atol=1e-6)
    assert padding.shape[1] == count - len(values) and not padding.any()


random_graphs = st.builds(
    nx.gnp_random_graph, st.integers(1, 14), st.floats(0, 1), st.integers(0, 999), directed=st.booleans()
)


@given(random_graphs, random_graphs)
def test_degrees_are_those_of_networkx(first, second):
    degrees = [d for graph in (first, second) for _, d in graph.to_directed().in_degree]
    assert feature("degree", first, second)[:, 0].tolist() == degrees
    assert (feature("degree-one-hot:3", first, second) == np.eye(4)[np.minimum(degrees, 3)]).all()


@given(random_graphs, st.booleans())
def test_walk_returns_are_the_diagonals_of_matrix_powers(graph, as_large):
    adjacency = nx.to_numpy_array(graph)
    step = adjacency / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)
    expected = np.stack([np.diag(np.linalg.matrix_power(step, k)) for k in range(1, 6)], axis=1)
    with pytest.MonkeyPatch.context() as patch:
        if as_large:
            patch.setattr(walk, "_MOST_DENSE", 0)
            patch.setattr(walk, "_BLOCK_VALUES", 40)
        np.testing.assert_allclose(feature("walk:5", nx.path_graph(2), graph)[2:], expected, atol=1e-6)


@given(random_graphs)
def test_laplacian_vectors_are_the_lowest_after_the_first(graph):
    assert_lowest_eigenvectors(graph, 4)


@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(3),
        nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3)),
        nx.DiGraph([(0, 1), (0, 2), (1, 3), (2, 3)]),
        nx.empty_graph(1),
    ],
    ids=["path", "two triangles", "dag", "one node"],
)
def test_laplacian_of_awkward_graphs(graph):
    assert_lowest_eigenvectors(graph, 8)


@pytest.mark.parametrize(
    "graph",
    [
        nx.grid_2d_graph(16, 16, periodic=True),
        nx.cycle_graph(300),
        nx.hypercube_graph(8),
        nx.disjoint_union_all([nx.gnm_random_graph(200, 600, 1), nx.path_graph(3), nx.cycle_graph(90)]),
    ],
    ids=["torus", "cycle", "hypercube", "components"],
)
def test_the_sparse_solver_finds_repeated_eigenvalues(graph, monkeypatch):
    monkeypatch.setattr(laplacian, "MOST_DENSE", 20)
    assert_lowest_eigenvectors(graph, 8)


def test_eigenvectors_do_not_depend_on_the_solver(monkeypatch):
    torus = nx.grid_2d_graph(12, 12, periodic=True)
    dense = feature("laplacian:6", torus)
    monkeypatch.setattr(laplacian, "MOST_DENSE", 20)
    np.testing.assert_allclose(feature("laplacian:6", torus), dense, atol=1e-6)


@pytest.mark.parametrize(
    ("requests", "message"),
    [
        (["laplace:8"], "Did you mean 'laplacian'"),
        (["walk"], "must be walk:K"),
        (["walk:0"], "from 1 to"),
        (["walk:2.5"], "whole number"),
        (["degree:3"], "takes no argument"),
        (["walk:2", "Walk:3"], "walk twice"),
        (["degree"], "already has a node field"),
    ],
)
def test_bad_requests(requests, message):
    with pytest.raises(InputError, match=message):
        with_feature_fields(Schema((Field("degree", "node", "input", "float32"),)), requests)


REQUESTS = ["Degree_One_Hot:5", "laplacian:3", "walk:4"]


@pytest.fixture
def dataset():
    return generate("csl", workers=1, settings={"shard_size": 60})


def assert_stored_equals_computed(dataset, indices):
    graphs = dataset.read(indices)
    stored, computed = (
        stored_features(dataset, REQUESTS, graphs, indices),
        computed_features(graphs, REQUESTS),
    )
    for field in with_feature_fields(dataset.schema, REQUESTS).fields[-3:]:
        assert stored.node[field.name].shape[1:] == field.shape
        np.testing.assert_array_equal(stored.node[field.name], computed.node[field.name], strict=True)


def test_features_are_computed_once_though_two_ask_together(dataset, monkeypatch):
    computed, compute = [], walk.compute
    monkeypatch.setattr(walk, "compute", lambda graphs, k: computed.append(len(graphs)) or compute(graphs, k))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: stored_features(dataset, ["walk:4"], dataset.read(), None), range(2)))
    stored_features(dataset, ["walk:4"], dataset.read([7]), [7])
    assert sorted(computed) == [30, 60, 60]
    assert_stored_equals_computed(dataset, [149, 3, 61, 3, 0])


def test_a_damaged_or_misplaced_file_is_computed_again(dataset, caplog):
    assert_stored_equals_computed(dataset, None)
    first, second, third = sorted(dataset.path.glob("features/walk*/*.h5"))
    shutil.copy(first, second)
    third.write_bytes(third.read_bytes()[:100])
    assert_stored_equals_computed(dataset, None)
    assert caplog.text.count("is damaged") == 2


def test_a_folder_that_cannot_be_written(dataset, caplog):
    (dataset.path / "features").touch()  # permissions would not stop root
    assert_stored_equals_computed(dataset, [100, 2])
    assert "cannot be stored" in caplog.text
