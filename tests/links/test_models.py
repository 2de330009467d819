import itertools
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.experiment.plan import plan_runs
from gnnkit.graph import Graph
from gnnkit.recipes.catalog import list_models
from gnnkit.training.engines.eager import training_pass
from tests.graphs import awkward_batch
from tests.links.small import GRAPH, linked, training_graph
from tests.models import toys

EVERY_PAIR = torch.tensor(list(itertools.combinations(GRAPH, 2)))

PLUGINS = """
import gnnkit, torch
from torch import nn
from torch_geometric.nn import SAGEConv

class Mean(gnnkit.Layer):
    def __init__(self, ctx):
        super().__init__()
        self.map = nn.Linear(ctx.d_in, ctx.d_out)
    def forward(self, g, h, e):
        return self.map(h + gnnkit.ops.propagate(g, h, reduce="mean")), e

class Whole(gnnkit.Model):
    def __init__(self, ctx):
        super().__init__()
        self.encode, self.head = ctx.encoder(), ctx.head(ctx.width)
    def forward(self, g):
        return self.head(g, self.states(g))
    def states(self, g):
        h = self.encode(g)[0]
        return h + gnnkit.ops.propagate(g, h, reduce="mean")

class OwnDecoder(Whole):
    def forward(self, g):
        ends = self.states(g)[g.pairs]
        return 1 - (ends[:, 0] - ends[:, 1]).square().mean(1)

class OneSided(Whole):
    def forward(self, g):
        return self.states(g)[g.pairs[:, 0]].sum(1)

class Centred(Whole):
    def forward(self, g):
        scores = super().forward(g)
        return scores - scores.mean()

class ByNode(Whole):
    def forward(self, g):
        return self.states(g)[:, :1]

class OfBatch(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = SAGEConv(-1, out_channels)
    def forward(self, batch):
        return self.conv(batch.x, batch.edge_index)

class OneColumn(OfBatch):
    def __init__(self, in_channels):
        super().__init__(in_channels, 1)
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("links")
        patch.chdir(folder)
        patch.setenv("GNNKIT_DATA", str(folder))
        return linked()


def all_scores(model):
    g = replace(model.train.graph, pairs=EVERY_PAIR)
    return g, toys.predicted(model.network.eval(), g)[:, 0]


def adjacency(dataset):
    return torch.tensor(nx.to_numpy_array(training_graph(dataset)), dtype=torch.float32)


def smoothing(dataset):
    looped = adjacency(dataset) + torch.eye(len(GRAPH))
    return looped / looped.sum(0).sqrt() / looped.sum(1, keepdim=True).sqrt()


@given(st.integers(0, 999))
def test_common_neighbours_ignore_direction_repeats_and_loops(seed):
    g = awkward_batch(seed)
    graph = nx.empty_graph(g.num_nodes)
    graph.add_edges_from((a, b) for a, b in zip(g.src.tolist(), g.dst.tolist(), strict=True) if a != b)
    asked = list(itertools.combinations(graph, 2))
    found = torch.stack(ops.common_neighbours(g, torch.tensor(asked)), 1).tolist()
    assert found == [
        [row, k] for row, pair in enumerate(asked) for k in sorted(nx.common_neighbors(graph, *pair))
    ]
    assert ops.neighbour_counts(g).tolist() == [degree for _, degree in graph.degree]


def test_a_graph_without_edges_has_no_common_neighbours():
    assert not len(ops.common_neighbours(Graph.from_edges([], [], 3), torch.tensor([[0, 1]]))[0])


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("common-neighbours", lambda g, asked: ((len(nx.common_neighbors(g, *pair)),) for pair in asked)),
        ("adamic-adar", nx.adamic_adar_index),
        ("resource-allocation", nx.resource_allocation_index),
    ],
)
def test_heuristics_equal_networkx(dataset, name, index):
    (run,) = gnnkit.train(name, dataset)
    g = replace(next(gnnkit.load_batches(run, data_dir=dataset.path.parents[1])).graph, pairs=EVERY_PAIR)
    expected = [each[-1] for each in index(training_graph(dataset), EVERY_PAIR.tolist())]
    assert toys.predicted(gnnkit.load_model(run), g)[:, 0].tolist() == pytest.approx(expected)


@torch.no_grad()
def test_gae_is_its_formula(dataset):
    model = toys.built("gae", dataset, {"model.width": 32})
    g, scores = all_scores(model)
    first, second = (block.layer.linear for block in model.network.blocks)
    p = smoothing(dataset)
    z = second(p @ first(p @ g.node["x"]).relu())
    assert z.shape[1] == 16
    toys.assert_alike(scores, (z @ z.T)[tuple(EVERY_PAIR.T)])


@torch.no_grad()
def test_ncn_is_its_formula(dataset):
    model = toys.built("ncn", dataset)
    net, a, (i, j) = toys.shaken(model.network), adjacency(dataset), EVERY_PAIR.T
    g, scores = all_scores(model)
    h = net.w * smoothing(dataset) @ net.embed(g.node["x"])
    common = (a[i] * a[j]) @ (h + net.of_neighbour(h))
    toys.assert_alike(
        scores, net.last(net.outer(net.beta * net.of_sum(common) + net.of_product(h[i] * h[j])))[:, 0]
    )


@pytest.mark.parametrize("form", [*toys.FORMS, "gae", "ncn"])
def test_every_model_of_node_states_gets_a_decoder(dataset, form):
    if not list_models()[form.partition("/")[0]].predicts("link"):
        with pytest.raises(InputError, match="its targets are on links"):
            plan_runs(form, dataset)
        return
    model = toys.built(form, dataset)
    batch = next(model.train.epoch())
    loss, _, outputs = training_pass(model.network.train(), model.task, batch)
    loss.backward()
    assert outputs["link"].shape == (len(batch.graph.pairs), 1)
    assert any(each.grad is not None and each.grad.any() for each in model.network.parameters())
    assert all(each.grad is None or each.grad.isfinite().all() for each in model.network.parameters())


@pytest.mark.parametrize(
    "name",
    [
        *(f"my.py:{name}" for name in ("Mean", "Whole", "OwnDecoder", "OfBatch")),
        *(f"torch_geometric.nn:{name}" for name in ("GCNConv", "GraphSAGE")),
    ],
)
def test_every_kind_of_plug_in_learns_links(dataset, name):
    Path("my.py").write_text(PLUGINS)
    (run,) = gnnkit.train(name, dataset, epochs=8, settings={"model.width": 16, "model.input_dropout": 0})
    losses = [epoch.train_loss for epoch in run.history]
    assert np.mean(losses[-2:]) < losses[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [("ByNode", r"a score for each of the \d+ rows of g.pairs"), ("OneColumn", "16 columns")],
)
def test_a_plug_in_that_scores_nodes_is_told_so(dataset, name, message):
    Path("my.py").write_text(PLUGINS)
    with pytest.raises(InputError, match=message):
        gnnkit.train(f"my.py:{name}", dataset, epochs=1, settings={"model.width": 16})


@pytest.mark.parametrize(
    ("name", "failed"),
    [
        ("gae", set()),
        ("ncn", set()),
        ("adamic-adar", set()),
        ("my.py:Whole", set()),
        ("my.py:OneSided", {"node-order"}),
        ("my.py:Centred", {"batch-leak"}),
    ],
)
def test_check_finds_a_decoders_faults(name, failed):
    Path("my.py").write_text(PLUGINS)
    settings = {} if name == "adamic-adar" else {"model.width": 32}
    checks = gnnkit.check(name, links=":" in name, settings=settings)
    judged = [each for each in checks if not failed or each.name in ("node-order", "batch-leak")]
    assert {each.name for each in judged if not each.passed} == failed


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gcn", {"train.metric": "hits@100"}, "would be 1 for any model"),
        ("gcn", {"train.sampler": "node-wise"}, "samplers need targets on nodes"),
        ("deepwalk", {"train.hide_links": True}, "must be false"),
        ("adamic-adar", {"model.layers": 2}, "no effect"),
    ],
)
def test_settings_that_cannot_work_are_refused(dataset, name, settings, message):
    with pytest.raises(InputError, match=message):
        plan_runs(name, dataset, settings=settings)


def test_link_models_and_settings_need_a_link_dataset():
    with pytest.raises(InputError, match="generate it with --set task=link"):
        plan_runs("ncn", toys.toy())
    with pytest.raises(InputError, match="not a link dataset"):
        plan_runs("gcn", toys.toy(), settings={"train.negatives": 2})
