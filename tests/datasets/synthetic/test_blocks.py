import networkx as nx
import numpy as np
import pytest
from scipy.stats import binomtest, chisquare

from gnnkit.datasets.generation.generate import generate
from tests.data.builders import as_networkx, graphs_of


def adjacency(record):
    matrix = np.zeros((record.num_nodes, record.num_nodes), dtype=int)
    np.add.at(matrix, (record.src, record.dst), 1)
    assert (matrix == matrix.T).all() and matrix.max() <= 1 and not matrix.diagonal().any()
    return matrix


def assert_joined_at_rate(records, choose_pairs, rate):
    pairs = [adjacency(record)[np.triu(choose_pairs(record.node["y"]), 1)] for record in records]
    joined = np.concatenate(pairs)
    assert binomtest(joined.sum(), len(joined), rate).pvalue > 1e-4


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * np.std(values) / np.sqrt(len(values))


def test_cluster_follows_its_recipe():
    dataset = generate("cluster", n=400, workers=1)
    records = graphs_of(dataset)
    assert_mean(dataset.node_counts, 117.20)
    assert_mean(dataset.edge_counts, 4301.72)
    assert_joined_at_rate(records, lambda y: y[:, None] == y, 0.55)
    assert_joined_at_rate(records, lambda y: y[:, None] != y, 0.25)
    sizes = np.concatenate([np.bincount(record.node["y"]) for record in records])
    assert (sizes.min(), sizes.max()) == (5, 34) and chisquare(np.bincount(sizes)[5:]).pvalue > 1e-4
    for record in records:
        x, y = record.node["x"], record.node["y"]
        assert sorted(x[x > 0]) == [1, 2, 3, 4, 5, 6] and (x[x > 0] == y[x > 0] + 1).all()
    # Position must not give the label away.
    assert chisquare(np.bincount([record.node["y"][0] for record in records])).pvalue > 1e-4
    assert dataset.schema.metric == "balanced-accuracy" and not dataset.schema.at("edge")


def test_pattern_has_the_published_statistics():
    dataset = generate("pattern", n=300, workers=1)
    records = graphs_of(dataset)
    assert_mean(dataset.node_counts, 117.47)
    assert_mean(dataset.edge_counts, 4749.15)
    assert {record.node["y"].sum() for record in records} == {20}
    assert_joined_at_rate(records, lambda y: y[:, None] != y, 0.5)
    background = np.concatenate([record.node["x"][record.node["y"] == 0] for record in records])
    assert chisquare(np.bincount(background, minlength=3)).pvalue > 1e-4


def test_pattern_v3_has_the_expected_statistics():
    dataset = generate("pattern-v3", n=400, workers=1, settings={"patterns": 400})
    assert_mean(dataset.node_counts[:400], 117.0)
    assert_mean(dataset.edge_counts[:400], 5870)
    sizes = [record.node["y"].sum() for record in graphs_of(dataset)]
    assert (min(sizes), max(sizes)) == (5, 34)


def test_every_part_plants_the_same_patterns():
    def planted(record):
        graph = as_networkx(record)
        nx.set_node_attributes(graph, dict(enumerate(record.node["x"])), "x")
        return graph.subgraph(np.flatnonzero(record.node["y"])).copy()

    found = [planted(record) for record in graphs_of(generate("pattern", n=10, settings={"patterns": 2}))]
    same = [nx.vf2pp_is_isomorphic(found[0], other, node_label="x") for other in found]
    assert same == [True, False] * 7


@pytest.mark.parametrize("blocks", [2, 9])
def test_sbm_takes_its_settings(blocks):
    settings = {"blocks": blocks, "min_size": 3, "max_size": 3, "p": 1, "q": 0}
    dataset = generate("sbm", n=1, settings=settings)
    assert nx.is_isomorphic(as_networkx(dataset.graph(0)), nx.caveman_graph(blocks, 3))
    assert [len(field.vocabulary[0]) for field in dataset.schema.fields] == [blocks + 1, blocks]
