"""SAGPool, GFN, the set baselines, the spectral CNN and R-GCN as whole networks."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.core.settings import flatten
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.experiment.plan import plan_runs
from gnnkit.graph import Graph
from gnnkit.models.flat_inputs import FlatFields
from gnnkit.models.networks import spectral
from gnnkit.models.networks.sagpool import top_share
from gnnkit.recipes.catalog import find_model
from tests.data.builders import stored
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, batch_of, randomised
from tests.models.toys import NUMBERS, TYPES, built, predicted, toy


def in_double(name, settings=None, node_field=NUMBERS):
    model = built(name, toy(node_field), {"model.width": 8, **(settings or {})})
    return randomised(model.network).double().eval(), next(model.train.epoch()).graph


def each_graph(g):
    """Its dense adjacency matrix and its inputs."""
    for nodes in torch.arange(g.num_nodes).split(g.node_counts.tolist()):
        yield adjacency(g)[nodes][:, nodes], g.node["x"][nodes].double()


def agree(network, g, formula):
    expected = torch.stack([formula(a, x) for a, x in each_graph(g)])
    assert_same_with_gradients(predicted(network, g), expected, list(network.parameters()))


def kipf(layer, a, h):
    looped = a + torch.eye(len(a))
    root = looped.sum(1).rsqrt().diag()
    return root @ looped @ root @ h @ layer.linear.weight.T + layer.bias


def pooled(scorer, a, h):
    scores = kipf(scorer, a, h)
    kept = scores[:, 0].argsort(descending=True, stable=True)[: math.ceil(len(a) / 2)].sort().values
    return a[kept][:, kept], (h * scores.tanh())[kept]


@pytest.mark.parametrize("form", ["hierarchical", "global"])
@pytest.mark.parametrize("norm", [False, True])
def test_sagpool_equals_pooling_that_removes_nodes(form, norm):
    network, g = in_double("sagpool", {"model.args.form": form, "model.layers": 2, "model.batch_norm": norm})

    def convolved(depth, graphs):
        states = [kipf(network.layers[depth], a, h) for a, h in graphs]
        if norm:
            own = network.norms[depth]
            normed = functional.batch_norm(torch.cat(states), None, None, own.weight, own.bias, training=True)
            states = normed.split([len(h) for h in states])
        return [(a, h.relu()) for (a, _), h in zip(graphs, states, strict=True)]

    def read(graphs):
        return torch.stack([torch.cat([h.amax(0), h.mean(0)]) for _, h in graphs])

    graphs, total = list(each_graph(g)), 0
    if form == "global":
        first = convolved(0, graphs)
        both = [(a, torch.cat([h, k], 1)) for (a, h), (_, k) in zip(first, convolved(1, first), strict=True)]
        total = read([pooled(network.scorers[0], a, h) for a, h in both])
    else:
        for depth, scorer in enumerate(network.scorers):
            graphs = [pooled(scorer, a, h) for a, h in convolved(depth, graphs)]
            total = total + read(graphs)
    ours = predicted(network.train(), g)
    assert_same_with_gradients(ours, network.head(total), list(network.parameters()))


@pytest.mark.parametrize("form", ["hierarchical", "global"])
def test_a_new_sagpool_has_positive_scores_and_a_gradient_in_every_block(form):
    model, scores = built("sagpool", toy(TYPES), {"model.width": 128, "model.args.form": form}), []
    for scorer in model.network.scorers:
        scorer.register_forward_hook(lambda _, given, out: scores.append(out))
    batch = next(model.train.epoch())
    model.task.loss(model.network(batch.graph).levels, batch.targets).backward()
    sizes = [layer.linear.weight.grad.norm() for layer in model.network.layers]
    assert min(sizes) > 0.01 * max(sizes)
    assert torch.cat(scores).min() > 0


def test_sagpool_stays_as_published_on_tu_data():
    rules = [rule for rule in find_model("sagpool").rules if not rule.datasets or "dd" in rule.datasets]
    settings = {key: value for rule in rules for key, value in flatten(rule.set).items()}
    assert (settings["model.batch_norm"], settings["model.args.open_gates"]) == (False, False)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=4), st.sampled_from([1, 7, 14, 28, 50, 100]))
def test_sagpool_keeps_exactly_the_best_share(sizes, percent):
    sizes = [*sizes, 25, 50]
    g, generator = Graph.from_edges([], [], sizes), torch.Generator().manual_seed(sum(sizes))
    scores = torch.randn(g.num_nodes, generator=generator)
    kept = top_share(g, scores, torch.ones(g.num_nodes, dtype=torch.bool), percent / 100)
    for own, chosen in zip(scores.split(sizes), kept.split(sizes), strict=True):
        assert set(own[chosen].tolist()) == set(own.topk(-(-percent * len(own) // 100)).values.tolist())


def test_gfn_equals_its_dense_formula():
    network, g = in_double("gfn", {"model.args.hops": 2, "model.args.max_degree": 3, "model.layers": 2})

    def normed(block, x):
        return block.linear(x / (1 + 1e-5) ** 0.5 * block.norm.weight + block.norm.bias)

    def formula(a, x):
        looped, degree = a + 1e-8 * torch.eye(len(a), dtype=a.dtype), a.sum(1)
        p = looped / torch.outer(looped.sum(1), looped.sum(1)).sqrt()
        h = torch.cat(
            [x, degree[:, None], functional.one_hot(degree.long().clamp(max=3), 4), p @ x, p @ p @ x], 1
        )
        for block in network.blocks:
            h = normed(block, h).relu()
        return normed(network.last, normed(network.pooled, h.sum(0)).relu())

    agree(network, g, formula)


def test_fingerprint_is_a_perceptron_on_type_counts():
    network, g = in_double("fingerprint", node_field=TYPES)
    first, last = network.head[0], network.head[-1]
    agree(network, g, lambda a, x: last(first(x.long().bincount(minlength=6).double()).relu()))


def test_deepset_sums_a_function_of_each_node():
    network, g = in_double("deepset")
    first, last = network.head[0], network.head[-1]
    agree(network, g, lambda a, x: last(first(sum(network.each_node(row).relu() for row in x)).relu()))


def test_flat_inputs_put_numbers_before_each_column_one_hot():
    kinds = Field("kinds", "node", "input", "int64", (2,), (("a", "b", "c"), ("d", "e")))
    flat = FlatFields([kinds, Field("mass", "node", "input", "float32")])
    rows = flat({"kinds": torch.tensor([[2, 0], [0, 1]]), "mass": torch.tensor([0.5, 7])}, 2)
    assert rows.tolist() == [[0.5, 0, 0, 1, 1, 0], [7, 1, 0, 0, 0, 1]]
    assert flat.width == 6
    assert FlatFields([])({}, 2).tolist() == [[1], [1]]


def test_the_eigenbasis_is_the_lowest_of_networkx_laplacian():
    graph = nx.disjoint_union_all(
        [nx.cycle_graph(3), nx.cycle_graph(3), nx.lollipop_graph(4, 3), nx.path_graph(1)]
    )
    laplacian = nx.normalized_laplacian_matrix(graph).toarray()
    basis = spectral.lowest_eigenvectors(batch_of([graph]), 6).numpy()
    np.testing.assert_allclose(laplacian @ basis, basis * np.linalg.eigvalsh(laplacian)[:6], atol=1e-12)
    np.testing.assert_allclose(basis.T @ basis, np.eye(6), atol=1e-12)


def test_the_eigenbasis_of_one_way_edges_is_that_of_both_ways():
    one_way = Graph.from_edges([0, 0, 1, 2], [1, 2, 3, 3], 4)
    both = batch_of([nx.Graph([(0, 1), (0, 2), (1, 3), (2, 3)])])
    assert torch.equal(spectral.lowest_eigenvectors(one_way, 4), spectral.lowest_eigenvectors(both, 4))


def test_spectral_names_its_limits(monkeypatch):
    dataset = toy(NUMBERS, "node", sizes=(24,), density=0.2)
    with pytest.raises(InputError, match="eigenvectors is 25, but the graph has only 24 nodes"):
        built("spectral", dataset, {"model.eigenvectors": 25})
    monkeypatch.setattr(spectral, "MOST_NODES", 23)
    with pytest.raises(InputError, match="limit is 23 nodes, and this graph has 24"):
        built("spectral", dataset)


@pytest.mark.parametrize("name", ["spectral", "deepwalk"])
def test_a_model_of_one_graph_refuses_another_of_the_same_size(name):
    network = built(name, toy(NUMBERS, "node", sizes=(24,), density=0.2)).network
    other = next(built(name, toy(NUMBERS, "node", sizes=(24,), density=0.3)).train.epoch()).graph
    with pytest.raises(InputError, match="this is another graph"):
        network(other)


def with_edge_field(field, values):
    target = Field("y", "graph", "target", "int64", vocabulary=numbered(2))
    edge = {field.name: np.array(values)} if field else {}
    record = GraphRecord(3, np.array([0, 1]), np.array([1, 2]), edge=edge, graph={"y": np.array(0)})
    return stored([record] * 10, Schema((field, target) if field else (target,)))


def test_rgcn_takes_the_first_category_as_the_type():
    field = Field("bond", "edge", "input", "int64", (2,), (("a", "b", "c"), ("d", "e")))
    model = built("rgcn", with_edge_field(field, [[2, 0], [1, 1]]))
    network, g = model.network.eval(), next(model.train.epoch()).graph
    before = predicted(network, g)
    g.edge["bond"][:, 1] = 0
    assert torch.equal(predicted(network, g), before)
    g.edge["bond"][:, 0] = 0
    assert not torch.equal(predicted(network, g), before)


def test_rgcn_refuses_edges_without_types():
    with pytest.raises(InputError, match="no edge features"):
        built("rgcn", with_edge_field(None, None))
    with pytest.raises(InputError, match="needs edge types"):
        built("rgcn", with_edge_field(Field("x", "edge", "input", "float32"), [0.5, 1.5]))


@pytest.mark.parametrize(
    "name", ["sagpool", "gfn", "fingerprint", "deepset", "wl-kernel", "spectral", "deepwalk"]
)
def test_an_unsuitable_pair_is_refused(name):
    reason = "tied to one graph" if name in ("spectral", "deepwalk") else "its targets are on nodes"
    with pytest.raises(InputError, match=reason):
        plan_runs(name, toy(TYPES, "node"))
