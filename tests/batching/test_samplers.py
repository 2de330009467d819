import signal
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.batching.samplers.vr_gcn import within_reach
from gnnkit.core.errors import InputError, Stopped
from gnnkit.core.runs import RunFolder
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.sampler_arguments import ARGUMENTS
from gnnkit.training.checkpoint import load_checkpoint
from gnnkit.training.engines.eager import EagerEngine
from gnnkit.training.model import new_model
from tests.data.builders import stored

CPU, NODES = torch.device("cpu"), 24
SCHEMA = Schema(
    (
        Field("x", "node", "input", "float32", (3,)),
        Field("y", "node", "target", "int64", vocabulary=numbered(3)),
    )
)
SPLIT = Split(np.arange(0, NODES, 2), np.arange(1, NODES, 4), np.arange(3, NODES, 4), "node")
FEW = {
    "node-wise": {"fanouts": 2},
    "fastgcn": {"nodes": 8},
    "ladies": {"nodes": 3},
    "as-gcn": {"nodes": 8},
    "vr-gcn": {},
    "cluster-gcn": {"part_size": 4, "parts_per_batch": 2},
}


def large_graph():
    """One-way edges, with a hub, a loop, a doubled edge and an isolated node. x[:, 0] numbers the nodes."""
    rng = np.random.default_rng(0)
    adjacency = rng.random((NODES, NODES)) < 0.2
    adjacency[0], adjacency[2], adjacency[:, 2] = True, False, False
    dst, src = (np.r_[ends, ends[3]] for ends in np.nonzero(adjacency))
    x = np.c_[np.arange(NODES) / 32, rng.normal(size=(NODES, 2))].astype(np.float32)
    return GraphRecord(NODES, src, dst, {"x": x, "y": rng.integers(0, 3, NODES)})


GRAPH = large_graph()
X = torch.tensor(GRAPH.node["x"])
ADJACENCY = np.zeros((NODES, NODES))
np.add.at(ADJACENCY, (GRAPH.dst, GRAPH.src), 1)


@pytest.fixture
def dataset():
    return stored([GRAPH], SCHEMA, [SPLIT])


def settings_for(sampler, arguments=None, **others):
    named = {f"train.sampler_args.{key}": each for key, each in (arguments or FEW[sampler]).items()}
    size = {} if sampler == "cluster-gcn" else {"train.batch_size": 5}
    return {"train.sampler": sampler, **named, **size, **others}


def parts_of(dataset, settings, model="gcn"):
    return Parts(dataset, plan_runs(model, dataset, settings=settings)[0], CPU)


def sampler_of(dataset, settings):
    return parts_of(dataset, settings).for_training()[0]


def numbers(batch):
    return (batch.graph.node["x"][:, 0] * 32).long().numpy()


def dense_p(self_loops):
    matrix = ADJACENCY + self_loops * np.eye(NODES)
    return matrix / np.sqrt(np.outer(matrix.sum(1).clip(1), matrix.sum(0).clip(1)))


def estimates(sampler, targets, draws, before=lambda: None):
    """Of the rows `targets` of P X."""
    random, found = np.random.default_rng(0), []
    for _ in range(draws):
        before()
        g = sampler.sample(targets, random).graph
        found.append(g.for_layer(-1).estimate(g.node["x"])[: len(targets)].detach())
    return torch.stack(found).double().numpy()


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("name", ["node-wise", "fastgcn", "as-gcn", "vr-gcn"])
def test_unbiased_samplers_average_to_the_full_graph_aggregate(dataset, name, self_loops):
    changed = {"model.layers": 1, "model.args.self_loops": self_loops}
    sampler = sampler_of(dataset, settings_for(name, **changed))
    # Neither a g far from constant nor a wrong history may bias the estimate.
    state = {
        "as-gcn": {"weight": torch.tensor([0.5, 0.3, -0.2]), "bias": torch.ones(())},
        "vr-gcn": {"history.0": X.flip(0)},
    }.get(name, {})
    targets, draws = np.array([6, 0, 2, 10, 20]), 1000 if name == "vr-gcn" else 600
    found = estimates(sampler, targets, draws, lambda: sampler.restore(state))
    error = found.mean(0) - (dense_p(self_loops) @ X.numpy())[targets]
    standard_error = found.std(0) / np.sqrt(draws)
    assert (np.abs(error) < 4 * standard_error + 1e-5).all()
    assert 0.005 < standard_error.max() < 0.08


def test_vr_gcn_is_exact_once_its_history_has_settled(dataset):
    sampler = sampler_of(dataset, settings_for("vr-gcn", **{"model.args.self_loops": True}))
    first, last = estimates(sampler, np.arange(NODES), 2)
    assert last == pytest.approx(dense_p(True) @ X.numpy(), abs=1e-5)
    assert first != pytest.approx(last, abs=0.1)


@given(st.sets(st.tuples(*[st.integers(0, 11)] * 2)), st.sets(st.integers(0, 11), min_size=1, max_size=3))
def test_reach_is_the_distance_along_edges(edges, nodes):
    backwards = nx.empty_graph(12, nx.DiGraph)
    backwards.add_edges_from(edges)
    distance = nx.multi_source_dijkstra_path_length(backwards, nodes)
    matrix = csr_array(nx.to_numpy_array(backwards, dtype=np.float32))
    for steps, mask in enumerate(within_reach(matrix, np.array([*nodes]), 3), 1):
        assert set(np.flatnonzero(mask)) == {node for node in distance if distance[node] <= steps}


@pytest.mark.parametrize("self_loops", [False, True])
def test_vr_gcn_with_history_only_in_reach_equals_one_for_every_node(self_loops):
    dst = np.arange(NODES).repeat(3)
    src = (dst + np.tile([1, 2, 3], NODES)) % NODES
    split = Split(np.array([5, 6]), np.array([0]), np.array([1]), "node")
    changed = {"model.layers": 3, "model.args.self_loops": self_loops}
    ring = stored([replace(GRAPH, src=src, dst=dst)], SCHEMA, [split])
    sampler = sampler_of(ring, settings_for("vr-gcn", {"fanouts": 1}, **changed))
    p = self_loops * torch.eye(NODES)
    p[dst, src] = 1
    p /= 3 + self_loops

    generator = torch.Generator().manual_seed(0)
    dense = {f"history.{depth}": torch.randn(NODES, 2, generator=generator) for depth in range(3)}
    sampler.restore(dense)
    for epoch in range(6):
        (batch,) = sampler.epoch(epoch)
        nodes = torch.tensor(numbers(batch))
        for depth, g in enumerate(reversed(batch.graph.layers)):
            h, old = torch.randn(len(nodes), 2, generator=generator), dense[f"history.{depth}"]
            weights = torch.where(g.src == g.dst, 1, 3) * p[nodes[g.dst], nodes[g.src]]
            expected = (p @ old)[nodes].index_add(0, g.dst, weights[:, None] * (h - old[nodes])[g.src])
            torch.testing.assert_close(g.estimate(h)[g.node_mask], expected[g.node_mask])
            computed = g.node_mask.index_fill(0, g.src, True)
            old[nodes[computed]] = h[computed]
        sampler.restore(sampler.state() if epoch else dense)
    assert [len(sampler.state()[name]) for name in dense] == [5, 8, 11]


def test_ladies_draws_its_share_and_keeps_each_rows_sum(dataset):
    sampler = sampler_of(dataset, settings_for("ladies", **{"model.args.self_loops": True}))
    for batch in sampler.epoch():
        top, below = batch.graph.for_layer(-1), batch.graph.for_layer(-2)
        assert below.node_mask.sum() == top.node_mask.sum() + 3
        sums = top.estimate(torch.ones(top.num_nodes, 1))[top.node_mask, 0]
        assert sums.numpy() == pytest.approx(dense_p(True).sum(1)[numbers(batch)[top.node_mask]], rel=1e-5)


def test_as_gcn_learns_a_g_of_lower_variance(dataset):
    sampler = sampler_of(dataset, settings_for("as-gcn", **{"model.layers": 1}))
    random, optimiser = np.random.default_rng(0), torch.optim.Adam(sampler.parameters(), 0.03)
    h = (X[:, 1:2] + 1).abs()

    def step(learn):
        batch = sampler.sample(SPLIT.train, random)
        found = batch.graph.for_layer(0).estimate(h[numbers(batch)])[: len(SPLIT.train)]
        penalty = sampler.take_penalty()
        if learn:
            optimiser.zero_grad()
            penalty.backward()
            optimiser.step()
        return found.detach().numpy(), penalty.item()

    def variances():
        found, penalties = zip(*(step(False) for _ in range(300)), strict=True)
        return np.var(found, axis=0).mean(), np.mean(penalties) / 0.5 * 8 / 7

    before, estimated = variances()
    assert estimated == pytest.approx(before, rel=0.2)
    for _ in range(150):
        step(True)
    assert variances()[0] < 0.8 * before


@pytest.mark.parametrize(
    ("model", "name", "everything"),
    [
        ("gcn", "node-wise", {"fanouts": 99}),
        ("gcn", "vr-gcn", {"fanouts": 99}),
        ("gcn", "ladies", {"nodes": 99}),
        ("gcn", "cluster-gcn", {"part_size": 4, "parts_per_batch": 99}),
        ("gcn-mean", "node-wise", {"fanouts": 99}),
        ("graphsage", "node-wise", {"fanouts": 99}),
        ("gat", "node-wise", {"fanouts": 99}),
        ("gin", "cluster-gcn", {"part_size": 99}),
    ],
)
def test_a_sample_of_everything_gives_the_full_graphs_outputs(dataset, model, name, everything):
    deep = {"model.layers": 3, "model.width": 8, "model.residual": True}
    parts = parts_of(dataset, settings_for(name, everything, **deep), model)
    sampler, statistics = parts.for_training()
    network = new_model(parts.spec, parts.schema, statistics, CPU).network
    expected = network.eval()(next(parts.for_scoring("val").epoch()).graph).levels["node"]
    for batch in sampler.epoch():
        counted = (batch.targets["node"][:, 0] >= 0).numpy()
        found = network(batch.graph).levels["node"][counted]
        torch.testing.assert_close(found, expected[numbers(batch)[counted]], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_epoch_has_each_training_label_once_and_only_true_edges(dataset, name):
    sampler = sampler_of(dataset, settings_for(name))
    batches, seen = list(sampler.epoch(1)), []
    for batch in batches:
        nodes, labels = numbers(batch), batch.targets["node"][:, 0].numpy()
        assert (labels >= 0).any() and len(set(nodes)) == len(nodes)
        seen += zip(nodes[labels >= 0], labels[labels >= 0], strict=True)
        for g in batch.graph.layers:
            assert (ADJACENCY + np.eye(NODES))[nodes[g.dst.numpy()], nodes[g.src.numpy()]].all()
        if not batch.graph.layers:
            assert batch.graph.num_edges == ADJACENCY[np.ix_(nodes, nodes)].sum()
    assert sorted(seen) == [(node, GRAPH.node["y"][node]) for node in SPLIT.train]
    assert len(batches) == len(sampler) == 3
    assert [numbers(b).tolist() for b in batches] != [numbers(b).tolist() for b in sampler.epoch(2)]


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_run_stopped_within_an_epoch_resumes_bit_for_bit(dataset, name, monkeypatch):
    def train(folder):
        settings = settings_for(name, **{"train.select": "last", "model.width": 8})
        return gnnkit.train("gcn", dataset, epochs=3, settings=settings, runs_dir=folder)[0]

    def interrupting(engine, batch):
        if next(steps) == 5:
            signal.raise_signal(signal.SIGINT)
        return step(engine, batch)

    whole, step, steps = train("whole"), EagerEngine.step, iter(range(1, 10))
    monkeypatch.setattr(EagerEngine, "step", interrupting)
    with pytest.raises(Stopped):
        train("stopped")
    resumed = train("stopped")
    ours, theirs = (load_checkpoint(RunFolder(r.path).checkpoint_file("last"))[1] for r in (resumed, whole))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    learned = [values.any() for values in ours.get("sampler", {}).values()]
    assert all(learned) and bool(learned) == (name in ("as-gcn", "vr-gcn"))
    assert gnnkit.evaluate(resumed.path)[0].value == whole.result.test


def test_a_samplers_name_and_default_arguments_have_one_spelling(dataset):
    spelled_out = {"train.sampler": "Node_Wise", "train.sampler_args.Fanouts": "25,10"}
    short = plan_runs("gcn", dataset, settings={"train.sampler": "node-wise"})
    assert plan_runs("gcn", dataset, settings=spelled_out) == short
    assert short[0].changes == {"train.sampler": "node-wise"}


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("gcn", {"train.sampler": "fastgnc"}, "Did you mean 'fastgcn'"),
        ("gcn", {"train.sampler_args.nodes": 5}, r"no effect without train\.sampler"),
        ("gcn", settings_for("ladies", {"node": 5}), r"Did you mean 'train\.sampler_args\.nodes'"),
        ("gcn", settings_for("ladies", {"nodes": 0}), "cannot be 0"),
        ("gcn", settings_for("vr-gcn", {"fanouts": "2,2,2"}), "more numbers than the 2 layers"),
        ("gcn", settings_for("fastgcn", **{"model.size_norm": True}), "size of the sample"),
        ("gcn", settings_for("cluster-gcn", **{"train.batch_size": 3}), "parts_per_batch"),
        ("gcn", {"data.max_memory": "1kB"}, "held whole"),
        ("gcn", {"train.sampler": "as-gcn", "data.inputs": []}, "numeric node input x"),
        ("gat", {"train.sampler": "fastgcn"}, "suits only gcn"),
        ("gcn-mean", {"train.sampler": "vr-gcn"}, "suits only gcn"),
        ("gin", {"train.sampler": "node-wise"}, "cluster-gcn suits any layer"),
        (
            "gcn",
            {"train.sampler": "cluster-gcn", "model.network": "encode-process-decode"},
            "needs the whole graph",
        ),
    ],
)
def test_an_unsuitable_model_or_setting_is_refused(dataset, model, settings, message):
    with pytest.raises(InputError, match=message):
        plan_runs(model, dataset, settings=settings)


def test_an_unsuitable_dataset_is_refused():
    no_edges = replace(GRAPH, src=GRAPH.src[:0], dst=GRAPH.dst[:0])
    for graphs, splits, message in [([GRAPH] * 3, None, "and it has 3"), ([no_edges], [SPLIT], "no edges")]:
        with pytest.raises(InputError, match=message):
            plan_runs("gcn", stored(graphs, SCHEMA, splits), settings={"train.sampler": "ladies"})
