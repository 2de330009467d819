import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score

import gnnkit
from gnnkit.data.records import GraphRecord
from gnnkit.data.splits import Split
from gnnkit.datasets.tsp.graphs import SCHEMA
from gnnkit.tasks.tours import greedy_tour, tour_details
from tests.data.builders import stored

SMALL = {"model.width": 8, "model.layers": 1}


def cities(seed, count=12, neighbours=5):
    """Labelled with some tour, which need not be the shortest."""
    rng = np.random.default_rng(seed)
    points, tour = rng.random((count, 2), np.float32), rng.permutation(count)
    distances = cdist(points, points)
    src, dst = np.arange(count).repeat(neighbours), distances.argsort(1)[:, 1 : neighbours + 1].ravel()
    on_tour = nx.to_numpy_array(nx.cycle_graph(tour), range(count))
    extras = {"tour": tour, "tour_length": (distances * on_tour).sum() / 2, "proven": False, "gap": np.nan}
    edge = {"x": distances[src, dst, None], "y": on_tour[src, dst].astype(np.uint8)}
    return GraphRecord(count, src, dst, {"x": points}, edge, extras)


@given(st.integers(0, 1000), st.integers(2, 11))
def test_scores_that_fall_with_length_give_the_nearest_neighbour_tour_along_edges(seed, neighbours):
    graph = cities(seed, neighbours=neighbours)
    distances = cdist(graph.node["x"], graph.node["x"])
    last_resort = np.full_like(distances, 10)
    last_resort[graph.src, graph.dst] = last_resort[graph.dst, graph.src] = 0
    expected = nx.approximation.greedy_tsp(nx.from_numpy_array(distances + last_resort), source=0)
    scores = 1 / (1 + graph.edge["x"][:, 0])
    assert greedy_tour(graph, scores).tolist() == expected[:-1]
    gap = distances[expected[:-1], expected[1:]].sum() / graph.graph["tour_length"] - 1
    assert tour_details([graph], scores)["greedy tour gap, %"] == pytest.approx(100 * gap, abs=1e-3)


def test_perfect_scores_leave_no_gap():
    graphs = [cities(seed, neighbours=11) for seed in range(3)]
    scores = np.concatenate([graph.edge["y"] for graph in graphs]).astype(float)
    assert tour_details(graphs, scores)["greedy tour gap, %"] == pytest.approx(0, abs=1e-9)


def test_there_is_no_gap_where_lengths_are_not_the_planes():
    graph = cities(0)
    graph = replace(graph, graph={**graph.graph, "tour_length": 111 * graph.graph["tour_length"]})
    assert list(tour_details([graph], np.ones(len(graph.src)))) == ["nearest-neighbour f1"]


def test_eval_shows_the_heuristic_for_the_split_that_it_scores(cli):
    graphs = [cities(seed) for seed in range(6)]
    dataset = stored(graphs, SCHEMA, [Split([0, 2, 3], [4], [5, 1])])
    (run,) = gnnkit.train("gcn", dataset, epochs=1, settings=SMALL)
    (result,) = json.loads(cli("eval", run.path, "--json").stdout)["results"]
    truth = np.concatenate([graphs[k].edge["y"] for k in (5, 1)])
    assert result["value"] == run.result.test
    assert result["details"]["nearest-neighbour f1"] == pytest.approx(f1_score(truth, [1, 1, 0, 0, 0] * 24))
    assert "greedy tour gap, %" in cli("eval", run.path).stdout


def test_multitask_scores_stand_beside_the_training_mean_on_larger_graphs(cli):
    own = gnnkit.generate("multitask", n=40, workers=1)
    sizes = {"test_min_nodes": 30, "test_max_nodes": 31}
    larger = gnnkit.generate("multitask", n=40, workers=1, seed=5, alias="larger", settings=sizes)
    (run,) = gnnkit.train("gcn", own, epochs=1, settings={"model.width": 8})
    (result,) = gnnkit.evaluate(run.path, dataset=larger)

    train, test = own.read(own.split().train), larger.split().test

    def errors_of_the_mean(indices):
        pairs = [(train.fields(k)["y"], larger.read(indices).fields(k)["y"]) for k in ("node", "graph")]
        return np.concatenate([(((y - seen.mean(0)) / seen.max(0)) ** 2).mean(0) for seen, y in pairs])

    scores = result.multitask
    assert scores.overall.mean_predictor == pytest.approx(np.log10(errors_of_the_mean(test).mean()), abs=1e-5)
    assert scores.overall.log10_ratio == result.value - scores.overall.mean_predictor
    by_task = np.array([(each.value, each.mean_predictor) for each in scores.by_task.values()])
    assert 10 ** by_task[:, 1] == pytest.approx(errors_of_the_mean(test), rel=1e-4)
    assert np.log10(np.mean(10 ** by_task[:, 0])) == pytest.approx(result.value)
    assert list(scores.by_size) == [30, 31]
    for size, each in scores.by_size.items():
        members = test[larger.node_counts[test] == size]
        assert each.mean_predictor == pytest.approx(np.log10(errors_of_the_mean(members).mean()), abs=1e-5)
        records = [larger.graph(k) for k in members]
        alone = stored(records, larger.schema, [Split([], [], range(len(records)))], name=f"only-{size}")
        assert each.value == pytest.approx(gnnkit.evaluate(run.path, dataset=alone)[0].value, abs=1e-4)
    printed = cli("eval", run.path, "--dataset", "larger").stdout
    assert all(words in printed for words in ("mean predictor", "spectral radius", "31 nodes"))
