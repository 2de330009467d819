"""Whole networks against plain writings, one graph at a time, and their limits."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from gnnkit.batching.parts import Parts
from gnnkit.core.errors import InputError
from gnnkit.experiment.describe import describe_model
from gnnkit.nn.auxiliary import collecting_losses
from gnnkit.recipes.catalog import find_model
from gnnkit.training.engines.eager import EagerEngine, run_over
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, randomised
from tests.models.toys import CPU, NUMBERS, built, one_by_one, predicted, toy

LOOPED = {"model.network": "encode-process-decode"}


def in_double(form, dataset, settings):
    model = built(form, dataset, {"model.width": 8, **settings})
    return randomised(model.network).double(), next(model.train.epoch()).graph


def plain_norm(norm, x):
    return (x - norm.running_mean) / (norm.running_var + 1e-5).sqrt() * norm.weight + norm.bias


def looped_gcn(network, g, level):
    dense = adjacency(g) + torch.eye(g.num_nodes)
    smooth = dense / (dense.sum(1)[:, None] * dense.sum(1)).sqrt()
    h = g.node["x"].double()
    for step in range(max(g.num_nodes // 2, 1)):
        linear = (network.shared if step else network.first).layer.linear
        h = network.gru(functional.pad(h, (0, 8 - h.shape[1])), functional.leaky_relu(linear(smooth @ h)))
    (decoder,) = network.decoders
    if level == "node":
        for linear in decoder.maps:
            h = functional.leaky_relu(linear(h))
        return h
    x, memory = h.new_zeros(1, 16), None
    for _ in range(g.num_nodes):
        memory = decoder.readout.lstm(x, memory)
        x = torch.cat([memory[0], (memory[0] @ h.T).softmax(1) @ h], dim=1)
    for linear, norm in zip(decoder.maps, decoder.norms, strict=True):
        x = plain_norm(norm, linear(x).relu())
    return functional.leaky_relu(decoder.last(x))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_each_graph_is_as_deep_as_its_own_size_asks(level):
    as_published = {"model.input_map": False, "model.output_activation": "leaky-relu"}
    network, g = in_double("gcn", toy(NUMBERS, level), LOOPED | as_published)
    expected = torch.cat([looped_gcn(network, each, level) for each in one_by_one(g)])
    assert_same_with_gradients(predicted(network.eval(), g), expected, list(network.parameters()))


def test_diffpool_agrees_with_pygs_pooling():
    pyg_nn = pytest.importorskip("torch_geometric.nn")
    settings = {"model.batch_norm": False, "model.ratio": 0.3, "model.link_weight": 2.0}
    network, g = in_double("diffpool", toy(NUMBERS), settings)
    logits, penalties = [], []
    for each in one_by_one(g):
        h, _ = network.encode(each)
        for layer in network.before:
            h, _ = layer(each, h, None)
        x, links, link_loss, entropy = pyg_nn.dense_diff_pool(
            network.embed(each, h, None)[0], adjacency(each), network.assign(each, h, None)[0]
        )
        x = x[0] / math.sqrt(int(0.3 * 14))
        for layer in network.after:
            x = x + functional.normalize(layer.linear(links[0] @ x), dim=1).relu()
        logits.append(network.head(x.sum(0)))
        penalties.append(2 * link_loss + entropy)
    with collecting_losses() as auxiliary:
        output = network(g)
    ours = torch.cat([output.levels["graph"].flatten(), (auxiliary["link"] + auxiliary["entropy"])[None]])
    theirs = torch.cat([*logits, torch.stack(penalties).mean()[None]])
    assert_same_with_gradients(ours, theirs, list(network.parameters()))


@pytest.mark.parametrize("level", ["node", "edge", "graph"])
def test_gin_adds_up_a_head_on_every_layer(level):
    network, g = in_double("gin", toy(level=level), {"model.layers": 2})
    states, expected = [network.eval().encode(g)[0]], 0
    for block in network.blocks:
        states.append(block(g, states[-1], None)[0])
    for head, h in zip(network.heads[0], states, strict=True):
        if level == "edge":
            h = head.maps[0](torch.cat([h[g.src], h[g.dst]], dim=1)).relu()
        elif level == "graph":
            h = torch.stack([rows.sum(0) for rows in h.split(g.node_counts.tolist())])
        expected = expected + head.maps[-1](h)
    torch.testing.assert_close(predicted(network, g), expected)


@pytest.mark.parametrize("form", ["gin", "gps", "diffpool", "gin/encode-process-decode"])
def test_a_last_batch_of_one_graph_trains_and_is_predicted(form):
    dataset = toy(sizes=(1, 1, 1, 1, 1, 1, 1))
    model = built(form, dataset, {"train.batch_size": 2})
    engine = EagerEngine(model.network, model.task, model.spec.settings.optim)
    batches = list(model.train.epoch())
    assert [batch.graph.num_nodes for batch in batches] == [2, 1]
    assert all(engine.step(batch).isfinite() for batch in batches)
    outputs, _ = run_over(model.network, Parts(dataset, model.spec, CPU).for_scoring("train"))
    assert outputs["graph"].shape == (3, 3)
    assert outputs["graph"].isfinite().all()


@pytest.mark.parametrize(
    ("form", "settings", "limit"),
    [
        ("gcn", LOOPED, "up to 1,000 nodes, and one has 1,200"),
        ("gps", {"model.attention_dropout": 0.5}, "up to 1,000 nodes, and one has 1,200"),
        ("diffpool", {"model.ratio": 0.9}, "up to 1,000 clusters"),
    ],
)
def test_what_cannot_scale_names_its_limit(form, settings, limit):
    with pytest.raises(InputError, match=limit):
        built(form, toy(sizes=(1200, 2, 2, 2, 2), density=0.002), settings)


def test_dropout_on_sparse_inputs_drops_each_value_at_its_rate():
    settings = {"model.input_map": False, "model.input_dropout": 0.25}
    model = built("gcn", toy(NUMBERS, "node", (24,)), settings)
    g, x = next(model.train.epoch()).graph, torch.zeros(24, 4)
    x[::2, 1] = torch.arange(1.0, 13)
    g = replace(g, node={"x": x})
    draws = torch.stack([model.network.encode(g)[0] for _ in range(400)])
    torch.testing.assert_close(draws, x / 0.75 * (draws != 0))
    assert ((draws[:, ::2, 1] == 0).float().mean(0) - 0.25).abs().max() < 0.09
    assert torch.equal(model.network.eval().encode(g)[0], x)


@pytest.mark.parametrize("model", ["mlp", "gcn", "gin", "gat", "pna", "gatedgcn-plus"])
def test_a_users_one_graph_with_few_inputs_gets_a_model_near_the_budget(model):
    assert 80_000 < describe_model(find_model(model), toy(NUMBERS, "node", (24,))).params <= 100_000
