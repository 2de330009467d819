"""GraphSNN's layers and the classic ones, against dense formulas and PyG, in values and gradients."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.layers.chebnet import ChebNet
from gnnkit.layers.edge_network import EdgeNetwork
from gnnkit.layers.graphsnn import GraphSNN
from gnnkit.layers.graphsnn_gat import GraphSNNGAT
from gnnkit.layers.graphsnn_gcn import GraphSNNGCN
from gnnkit.layers.graphsnn_gin import GraphSNNGIN
from gnnkit.layers.graphsnn_sage import GraphSNNSage
from gnnkit.layers.rgcn import RGCN
from gnnkit.layers.spectral import Spectral
from gnnkit.nn import Context
from tests.graphs import awkward_batch
from tests.models.classic_helpers import (
    adjacency,
    assert_same_with_gradients,
    overlap_by_sets,
    randomised,
    undirected_batch,
    with_overlap,
)

D, OUT = 6, 4
pytestmark = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["reference", "fused"])


def agree(layer, formula, g, dtype, d_edge=0):
    layer = randomised(layer).to(dtype)
    h = torch.randn(g.num_nodes, D, dtype=dtype, requires_grad=True)
    e = torch.randn(g.num_edges, d_edge, dtype=dtype, requires_grad=True) if d_edge else None
    leaves = [h, *layer.parameters(), *([e] if d_edge else [])]
    assert_same_with_gradients(layer(g, h, e)[0], formula(layer, h, e), leaves)


def structural_matrix(g, lambda_, dtype):
    """M, with its diagonal."""
    a, omega = adjacency(g, dtype), torch.zeros(g.num_nodes, g.num_nodes, dtype=dtype)
    for j, i, (n, m) in zip(g.src, g.dst, overlap_by_sets(g), strict=True):
        omega[i, j] = m / (n * (n - 1)) * n**lambda_
    m = (omega / omega.sum(1, keepdim=True)).nan_to_num() + a
    return m + m.sum(1).diag()


def with_gamma(m, gamma):
    return m + (gamma - 1) * m.diag().diag()


def normalised(m):
    root = (m.sum(1) + 1).rsqrt().diag()
    return root @ m @ root


def batch_norm(x, norm):
    return (x - x.mean(0)) / (x.var(0, unbiased=False) + 1e-5).sqrt() * norm.weight + norm.bias


@pytest.mark.parametrize(("lambda_", "d_edge"), [(2, 0), (0.5, 0), (1, 3)])
def test_graphsnn(dtype, lambda_, d_edge):
    g = with_overlap(undirected_batch(1))
    m = structural_matrix(g, lambda_, dtype)

    def formula(layer, h, e):
        z = with_gamma(m, layer.gamma) @ h
        if d_edge:
            messages = m[g.dst, g.src, None] * (h[g.src] + layer.edge_map(e)).relu()
            z = (layer.gamma * m.diag()[:, None] * h).index_add(0, g.dst, messages)
        for linear, norm in zip(layer.maps, layer.norms, strict=True):
            z = batch_norm(linear(z).relu(), norm)
        return layer.last(z)

    agree(GraphSNN(Context(D, OUT, d_edge), lambda_=lambda_), formula, g, dtype, d_edge)


def test_graphsnn_gcn(dtype):
    g = with_overlap(undirected_batch(2))
    m = normalised(structural_matrix(g, 1, dtype))

    def formula(layer, h, e):
        return with_gamma(m, layer.gamma) @ h @ layer.linear.weight.T + layer.bias

    agree(GraphSNNGCN(Context(D, OUT)), formula, g, dtype)


@pytest.mark.parametrize(
    ("index", "logits", "dropped"), [(0, False, 0.75), (1, False, 0), (0, True, 0)], ids=str
)
def test_graphsnn_gcn_drops_only_from_a_first_hidden_layer(dtype, index, logits, dropped):
    torch.manual_seed(0)
    g = with_overlap(undirected_batch(2))
    ctx = Context(D, 400, index=index, layers=3, gives_logits=logits)
    layer, h = GraphSNNGCN(ctx, first_dropout=0.75).to(dtype), torch.randn(g.num_nodes, D, dtype=dtype)
    training, scoring = layer(g, h, None)[0], layer.eval()(g, h, None)[0]
    kept = training != 0
    assert 1 - kept.double().mean() == pytest.approx(dropped, abs=0.03)
    torch.testing.assert_close(training[kept] * (1 - dropped), scoring[kept])


def test_graphsnn_gcn_starts_where_it_is_told(dtype):
    torch.manual_seed(0)
    layer = GraphSNNGCN(Context(50, 100), initial_gamma=1, gain=2.0).to(dtype)
    assert layer.gamma == 1
    assert 0.199 < layer.linear.weight.abs().max() <= 0.2


def test_graphsnn_gin(dtype):
    g = with_overlap(undirected_batch(3))
    m = structural_matrix(g, 1, dtype)

    def formula(layer, h, e):
        first, second = layer.mlp.maps
        return second(batch_norm(first(with_gamma(m, layer.gamma) @ h), layer.mlp.norms[0]).relu())

    agree(GraphSNNGIN(Context(D, OUT)), formula, g, dtype)


def test_graphsnn_sage(dtype):
    g = with_overlap(undirected_batch(4))
    m, a = structural_matrix(g, 1, dtype), adjacency(g, dtype)

    def formula(layer, h, e):
        mean = (m * a) @ h / a.sum(1, keepdim=True).clamp(min=1)
        joined = torch.cat([mean, layer.gamma * m.diag()[:, None] * h], dim=1)
        return joined @ torch.cat(layer.halves.weight.chunk(2), dim=1).T

    agree(GraphSNNSage(Context(D, OUT)), formula, g, dtype)


def test_graphsnn_gat(dtype):
    g = with_overlap(undirected_batch(5))
    m = normalised(structural_matrix(g, 1, dtype))
    apart = adjacency(g, dtype) + torch.eye(g.num_nodes) == 0

    def formula(layer, h, e):
        heads = []
        for k, (weight, bias) in enumerate(
            zip(layer.linear.weight.chunk(2), layer.bias.chunk(2), strict=True)
        ):
            u = with_gamma(m, layer.gamma[k]) @ h @ weight.T + bias
            scores = (u @ layer.for_dst[k])[:, None] + u @ layer.for_src[k] + layer.score_bias[k]
            heads.append(functional.elu(scores).masked_fill(apart, -torch.inf).softmax(1) @ u)
        return torch.cat(heads, dim=1)

    agree(GraphSNNGAT(Context(D, OUT), heads=2), formula, g, dtype)


def test_graphsnn_gat_has_the_published_size_on_cora(dtype):
    assert sum(each.numel() for each in GraphSNNGAT(Context(1433, 512)).to(dtype).parameters()) == 735_248


@pytest.mark.parametrize(("terms", "lambda_max"), [(1, 2.0), (2, 2.0), (3, 2.0), (5, 1.6)])
def test_chebnet_equals_pyg(dtype, terms, lambda_max):
    from torch_geometric.nn import ChebConv

    g, theirs = undirected_batch(6), ChebConv(D, OUT, terms)

    def formula(layer, h, e):
        weights = {f"lins.{k}.weight": each for k, each in enumerate(layer.linear.weight.chunk(terms))}
        inputs = h, torch.stack([g.src, g.dst]), None, None, torch.tensor(lambda_max, dtype=dtype)
        return torch.func.functional_call(theirs, {**weights, "bias": layer.bias}, inputs)

    agree(ChebNet(Context(D, OUT), terms=terms, lambda_max=lambda_max), formula, g, dtype)


def test_spectral(dtype):
    g = undirected_batch(7)
    basis = torch.linalg.qr(torch.randn(g.num_nodes, 5, dtype=dtype)).Q
    g.node["eigenbasis"] = basis

    def formula(layer, h, e):
        filtered = [
            [basis @ layer.theta[:, p, q].diag() @ basis.T @ h[:, p] for p in range(D)] for q in range(OUT)
        ]
        return torch.stack([sum(column) for column in filtered], dim=1)

    agree(Spectral(Context(D, OUT), eigenvectors=5), formula, g, dtype)


@pytest.mark.parametrize("bases", [0, 2])
def test_rgcn_equals_pyg(dtype, bases):
    from torch_geometric.nn import RGCNConv

    g, theirs = awkward_batch(8), RGCNConv(D, OUT, 3, num_bases=bases or None)
    g.edge["x"] = torch.arange(g.num_edges) ** 2 // 5 % 3

    def formula(layer, h, e):
        weights = {
            "weight": layer.around.weight.T.reshape(-1, D, OUT).contiguous(),
            "root": layer.own.weight.T,
        }
        weights |= {"bias": layer.own.bias, **({"comp": layer.mix} if bases else {})}
        return torch.func.functional_call(theirs, weights, (h, torch.stack([g.src, g.dst]), g.edge["x"]))

    agree(RGCN(Context(D, OUT, edge_types=3), bases=bases), formula, g, dtype)


def test_edge_network_equals_pyg(dtype):
    from torch_geometric.nn import NNConv

    g = awkward_batch(9)
    edge_mlp = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.ReLU(), torch.nn.Linear(5, D * D))
    theirs = NNConv(D, D, edge_mlp, root_weight=False, bias=False)

    def formula(layer, h, e):
        matrices = layer.matrices.weight.T.reshape(6, D * D)
        weights = {"nn.0.weight": layer.hidden.weight, "nn.0.bias": layer.hidden.bias}
        weights |= {"nn.2.weight": matrices[:5].T, "nn.2.bias": matrices[5]}
        return layer.update(
            torch.func.functional_call(theirs, weights, (h, torch.stack([g.src, g.dst]), e)), h
        )

    agree(EdgeNetwork(Context(D, D, 3), edge_hidden=5), formula, g, dtype, d_edge=3)


LAYERS = [GraphSNN, GraphSNNGCN, GraphSNNGIN, GraphSNNSage, GraphSNNGAT, ChebNet, RGCN, EdgeNetwork]


@given(seed=st.integers(0, 999), kind=st.sampled_from(LAYERS), scale=st.sampled_from([0.0, 1.0, 1e4]))
def test_loops_and_one_way_edges_stay_finite(dtype, seed, kind, scale):
    assert_finite(kind, awkward_batch(seed), dtype, scale)


@pytest.mark.parametrize(("kind", "sizes"), list(itertools.product(LAYERS, [[1], [2], [1, 1, 3]])))
def test_degree_zero_and_a_single_row_stay_finite(dtype, kind, sizes):
    assert_finite(kind, Graph.from_edges([], [], sizes), dtype, 1.0)


def assert_finite(kind, g, dtype, scale):
    g = with_overlap(g)
    g.edge["x"] = torch.arange(g.num_edges) % 2
    layer = kind(Context(8, 8, d_edge=3, edge_types=2)).to(dtype)
    h = (scale * torch.randn(g.num_nodes, 8, dtype=dtype)).requires_grad_()
    out, _ = layer(g, h, torch.randn(g.num_edges, 3, dtype=dtype))
    gradients = torch.autograd.grad(out.square().sum(), [h, *layer.parameters()], materialize_grads=True)
    assert out.shape == h.shape
    assert all(each.isfinite().all() for each in (out, *gradients))


def test_padded_edges_and_a_huge_lambda_stay_finite(dtype):
    counts = torch.tensor(np.array([[0, 0], [900, 40_000], [2, 1]], np.float32))
    g = Graph.from_edges([0, 1, 2], [0, 0, 0], 3, edge={"overlap": counts})
    out, _ = GraphSNNGCN(Context(D, OUT), lambda_=500.0).to(dtype)(g, torch.ones(3, D, dtype=dtype), None)
    assert out.isfinite().all()


def test_graphsnn_names_the_feature_that_it_lacks(dtype):
    g = undirected_batch(0)
    with pytest.raises(InputError, match=r"'overlap'.*data\.features"):
        GraphSNN(Context(D, OUT)).to(dtype)(g, torch.ones(g.num_nodes, D, dtype=dtype), None)
