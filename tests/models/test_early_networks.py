"""DCNN, LGCN, the recurrent networks and the embeddings, against dense formulas and PyG."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.layers.dcnn import DCNN
from gnnkit.models.fitting import node_vectors
from gnnkit.nn import Context
from gnnkit.ops import largest
from tests.graphs import awkward_batch
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, batch_of, randomised
from tests.models.node_helpers import agree, dense_smoothing, edge_index, in_float64, through
from tests.models.toys import NUMBERS, built, toy


@pytest.mark.parametrize("squash", [True, False])
def test_dcnn_is_its_formula(squash):
    g, layer = awkward_batch(0), randomised(DCNN(Context(5, 4), squash=squash)).double()
    h, a = torch.randn(g.num_nodes, 5, dtype=torch.float64, requires_grad=True), adjacency(g)
    powers = torch.stack([(a / (a.sum(0) + 1)).matrix_power(t) @ h for t in range(4)], dim=1)
    theirs = layer.linear(((layer.gains * powers).tanh() if squash else powers).flatten(1))
    assert_same_with_gradients(layer(g, h, None)[0], theirs, [h, *layer.parameters()])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(width=32, allow_nan=False))), st.integers(1, 4))
def test_the_largest_messages_are_those_of_a_sorted_list(backend, edges, count):
    values = torch.tensor([value for _, value in edges])[:, None]
    g = Graph.from_edges(
        [0] * len(edges), [node for node, _ in edges], 4, edge={"m": values}, backend=backend
    )
    lists = [[value for dst, value in edges if dst == node] + [0.0] * count for node in range(4)]
    assert largest(g, g.edge["m"], count)[:, 0].tolist() == [sorted(each)[::-1][:count] for each in lists]


@pytest.mark.parametrize("count", [8, 3])
def test_lgcn_is_its_formula(count):
    network, g = in_float64("lgcn", {"model.largest": count, "model.batch_norm": False})
    p = dense_smoothing(adjacency(g))
    h = p @ network.start(g.node["x"])
    for step in network.rounds:
        listed = torch.cat([h[:, :, None], (p[:, None] * h.T).topk(count).values], dim=2)
        inner = functional.conv1d(listed, step.first.weight.unflatten(1, (h.shape[1], -1)), step.first.bias)
        second = step.second.weight.unflatten(1, (-1, inner.shape[1])).transpose(1, 2)
        h = torch.cat([h, functional.conv1d(inner, second).squeeze(2)], dim=1)
    agree(network, g, network.head(g, p @ h))


def test_ggnn_is_pygs_with_one_matrix_for_all_steps():
    conv = pytest.importorskip("torch_geometric.nn").GatedGraphConv(8, 3)
    network, g = in_float64("ggnn", {"model.layers": 3})
    weights = {f"rnn.{name}": each for name, each in network.gru.named_parameters()}
    weights["weight"] = network.message.weight.T.expand(3, 8, 8)
    agree(network, g, network.head(g, through(conv, weights, network.encode(g)[0], edge_index(g))))


def test_ggnn_has_a_matrix_for_each_type_of_edge():
    network, g = in_float64("ggnn", {"model.layers": 1, "model.edge_features": True})
    h, a = network.encode(g)[0], torch.zeros(3, g.num_nodes, g.num_nodes, dtype=torch.float64)
    a[g.edge["x"].long().flatten(), g.dst, g.src] = 1
    heard = torch.einsum("tij,tcd,jd->ic", a, network.message.weight.unflatten(0, (3, 8)), h)
    agree(network, g, network.head(g, network.gru(heard, h)))


@pytest.mark.parametrize(("gain", "settles"), [(0.01, True), (10.0, False)])
def test_the_fixed_point_is_that_of_the_dense_iteration(gain, settles):
    network, g = in_float64("fixed-point", {"model.edge_features": False, "model.most_steps": 9})
    network.from_state.weight.data *= gain
    x, a = network.encode(g)[0], adjacency(g)
    (at_src, at_dst), h = network.from_inputs(x).chunk(2, dim=1), torch.zeros_like(x)
    for _ in range(9):
        hidden = ((at_src + network.from_state(h))[None] + at_dst[:, None]).tanh()
        h, before = (a[..., None] * network.to_state(hidden.flatten(0, 1)).tanh().view(24, 24, 8)).sum(1), h
        if settled := bool((h - before).norm(dim=1).max() < 1e-5):
            break
    assert settled == settles
    agree(network, g, network.head(g, torch.cat([x, h], dim=1)))


def test_the_graph_network_is_pygs_meta_layer():
    pyg = pytest.importorskip("torch_geometric.nn")
    network, g = in_float64("graph-network", {"model.layers": 2}, dataset=toy(NUMBERS))
    (x, edge_x), add = network.encode(g), pyg.global_add_pool
    block = pyg.MetaLayer(
        lambda src, dst, e, u, batch: network.for_edges(e, src, dst, u[batch]),
        lambda h, edges, e, u, batch: network.for_nodes(add(e, edges[1], len(h)), h, u[batch]),
        lambda h, edges, e, u, batch: network.for_graphs(add(e, batch[edges[0]], len(u)), add(h, batch), u),
    )
    h, e, u = x, x.new_zeros(g.num_edges, 8), x.new_zeros(g.num_graphs, 8)
    for _ in range(2):
        h, e, u = block(torch.cat([x, h], 1), edge_index(g), torch.cat([edge_x, e], 1), u, g.graph_of_node)
    agree(network, g, network.head(g, torch.cat([h, u[g.graph_of_node]], dim=1)))


def embedding(model, settings=None):
    return built(model, toy(NUMBERS, "node", sizes=(24,)), {"model.width": 4, **(settings or {})}).network


def test_lle_spans_the_lowest_singular_vectors_after_the_first():
    g = batch_of([nx.connected_watts_strogatz_graph(24, 4, 0.4, seed=0)])
    a, ours = adjacency(g).numpy(), embedding("lle").embed(g, 0).numpy()
    theirs = np.linalg.svd(np.eye(24) - a / a.sum(1, keepdims=True)).Vh[-5:-1]
    np.testing.assert_allclose(ours @ ours.T, theirs.T @ theirs, atol=1e-8)


def test_lle_does_not_depend_on_the_solvers_signs_and_bases(monkeypatch):
    g, solve = batch_of([nx.disjoint_union(nx.cycle_graph(15), nx.path_graph(9))]), np.linalg.eigh
    network = embedding("lle")
    first = network.embed(g, 0)

    def backwards(matrix):
        values, vectors = solve(matrix[::-1, ::-1])
        return values, -vectors[::-1]

    monkeypatch.setattr(np.linalg, "eigh", backwards)
    torch.testing.assert_close(network.embed(g, 0), first)


def divergence(a, y):
    """Up to the entropy of p."""
    others = 1 - torch.eye(len(a))
    q = (-(y[:, None] - y).square().sum(2)).exp() * others
    p = a * others / (a * others).sum(1, keepdim=True).clamp(min=1)
    return -(p * (q / q.sum(1, keepdim=True) + (1 - others)).log()).sum()


def misfit(a, y):
    return (a * (1 - y @ y.T).square()).sum() / 2 + y.square().sum()


OBJECTIVES = [("sne", divergence), ("graph-factorisation", misfit)]


@pytest.mark.parametrize(("model", "formula"), OBJECTIVES)
def test_an_embeddings_objective_is_its_formula(model, formula):
    g = awkward_batch(1)
    y = torch.randn(g.num_nodes, 4, dtype=torch.float64, requires_grad=True)
    assert_same_with_gradients(embedding(model).objective(g, y), formula(adjacency(g), y), [y])


@pytest.mark.parametrize("model", ["lle", "sne", "graph-factorisation"])
def test_an_embedding_keeps_a_clique_together(model):
    g = batch_of([nx.ring_of_cliques(4, 6)])
    y = embedding(model, {} if model == "lle" else {"model.pretrain_steps": 100}).embed(g, 0)
    y = functional.normalize(y[:, :3] if model == "lle" else y)
    assert torch.equal(torch.cdist(y, y.view(4, 6, -1).mean(1)).argmin(1), torch.arange(24) // 6)


@pytest.mark.parametrize("model", ["lle", "sne"])
def test_a_graph_too_large_for_all_pairs_is_refused(model, monkeypatch):
    monkeypatch.setattr(node_vectors, "MOST_DENSE_NODES", 23)
    with pytest.raises(InputError, match="its limit is 23 nodes, and this graph has 24"):
        embedding(model)
