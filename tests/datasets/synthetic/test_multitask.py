from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.synthetic import graph_families
from tests.data.builders import as_networkx, graphs_of


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return generate("multitask", n=320, workers=1, data_dir=tmp_path_factory.mktemp("multitask"))


def test_the_six_targets_agree_with_networkx(dataset):
    connected = set()
    for record in graphs_of(dataset)[::3]:
        graph, (marks, values) = as_networkx(record), record.node["x"].T
        [source] = np.flatnonzero(marks)
        hops = dict(nx.all_pairs_shortest_path_length(graph))
        eccentricity = [max(hops[node].values()) for node in graph]
        distance = [hops[source].get(node, 0) for node in graph]
        laplacian = [
            sum(float(values[node]) - float(values[other]) for other in graph[node]) for node in graph
        ]
        np.testing.assert_allclose(record.node["y"].T, [distance, eccentricity, laplacian], atol=1e-5)
        radius = abs(np.linalg.eigvals(nx.to_numpy_array(graph))).max()
        np.testing.assert_allclose(
            record.graph["y"], [nx.is_connected(graph), max(eccentricity), radius], 1e-6
        )
        assert not nx.number_of_isolates(graph) and len(record.src) == 2 * graph.number_of_edges()
        connected.add(nx.is_connected(graph))
    assert connected == {True, False}


def test_sizes_families_and_edges_are_the_published_ones(dataset):
    split = dataset.split()
    assert Counter(dataset.node_counts[split.train]) == dict.fromkeys(range(15, 25), 32)
    assert Counter(dataset.node_counts[split.val]) == dict.fromkeys(range(15, 20), 8)
    assert Counter(dataset.node_counts[split.test]) == dict.fromkeys(range(15, 20), 16)
    assert abs(dataset.edge_counts.mean() - 95.17) < 4 * dataset.edge_counts.std() / np.sqrt(len(dataset))
    shares = {"erdos-renyi": 20, "barabasi-albert": 20, "tree": 15, "caterpillar": 10, "lobster": 10}
    shares |= dict.fromkeys(["grid", "caveman", "ladder", "line", "star"], 5)
    found = Counter(dataset.read().graph["family"])
    assert (
        chisquare([found[name] for name in shares], [4.4 * share for share in shares.values()]).pvalue > 1e-4
    )


def test_the_published_label_is_the_published_matrix_power(dataset):
    published = generate("multitask", n=60, settings={"published_connected": True})
    labels = Counter()
    for index in range(60):
        record = published.graph(index)
        walks = nx.to_numpy_array(as_networkx(record))
        for _ in range(1 + int(np.ceil(np.log2(record.num_nodes)))):
            walks = np.sign(walks @ walks)
        assert record.graph["y"][0] == walks.all()
        labels[dataset.graph(index).graph["y"][0], record.graph["y"][0]] += 1
    assert set(labels) == {(0, 0), (1, 0), (1, 1)}


def test_the_large_set_differs_only_in_its_test_graphs(dataset):
    large = generate("multitask-large", n=20)
    assert large.schema == dataset.schema
    assert large.node_counts[large.split().test].tolist() == list(range(20, 50))
    assert (large.read(range(20)).node["y"] == dataset.read(range(20)).node["y"]).all()


@pytest.mark.parametrize("size", [2, 15, 17, 24])
def test_each_family_has_its_shape(size):
    rng = np.random.default_rng(size)
    graphs = {name: family(size, rng) for name, (_, family) in graph_families.FAMILIES.items()}
    assert {len(graph) for graph in graphs.values()} == {size}
    assert all(nx.is_tree(graphs[name]) for name in ("tree", "caterpillar", "lobster", "line", "star"))
    rows = {2: 1, 15: 3, 17: 1, 24: 4}[size]
    assert nx.number_connected_components(graphs["caveman"]) == rows
    assert graphs["grid"].number_of_edges() == 2 * size - rows - size // rows
    for name, prunings in (("caterpillar", 1), ("lobster", 2)):
        spine = graphs[name]
        for _ in range(prunings):
            spine = spine.subgraph([node for node, degree in spine.degree if degree > 1])
        assert all(degree <= 2 for _, degree in spine.degree)


def test_a_sparse_graph_keeps_98_percent_of_its_edges():
    rng, ring = np.random.default_rng(0), nx.to_numpy_array(nx.cycle_graph(50), dtype=bool)
    kept = sum((graph_families.perturbed(ring, rng) & ring).sum() // 2 for _ in range(200))
    assert binomtest(kept, 50 * 200, 0.98).pvalue > 1e-4
