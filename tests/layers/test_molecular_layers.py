"""OGB's layers, GNN+ and GRIT against PyG's layers with the same weights, or a dense formula."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from gnnkit import ops
from gnnkit.batching.statistics import Statistics
from gnnkit.core.spec import ModelSettings
from gnnkit.data.schema import Schema
from gnnkit.datasets.published.molecular.ogb_fields import BONDS
from gnnkit.layers._pair_attention import PairAttention
from gnnkit.layers.gcn_e import EdgeGCN
from gnnkit.layers.gcn_plus import GCNPlus
from gnnkit.layers.gin_plus import GINPlus
from gnnkit.layers.gine import GINE
from gnnkit.layers.pna import PNA
from gnnkit.models.heads import make_head
from gnnkit.models.network import Blueprint
from gnnkit.models.networks.grit import all_pairs
from gnnkit.models.stack import Stack
from gnnkit.nn import Context
from gnnkit.ops.cpu import rectified
from tests.layers.test_benchmark_layers import (  # noqa: F401
    WIDTH,
    apply,
    block_of,
    feed_forward,
    inputs,
    norm,
    pyg_nn,
)
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, randomised, undirected_batch

# ruff: noqa: F811


def gine_sum(pyg_nn, g, h, e):
    return pyg_nn.GINEConv(torch.nn.Identity())(h, torch.stack([g.src, g.dst]), e)


@pytest.mark.parametrize("index", [0, 1], ids=["inner", "last"])
def test_gine(inputs, pyg_nn, index):
    g, h, e = inputs
    block = block_of(GINE, h, residual=False, index=index)
    layer, (first, second) = block.layer, block.layer.mlp.maps
    total = gine_sum(pyg_nn, g, h, apply(layer.messages.map, e)) + layer.eps * h
    z = norm(layer.tail.norm, apply(second, norm(layer.mlp.norms[0], apply(first, total)).relu()))
    assert_same_with_gradients(block(g, h, e)[0], z if index else z.relu(), [h, e, *block.parameters()])


def test_gcn_e(inputs):
    g, h, e = inputs
    block = block_of(EdgeGCN, h, residual=False)
    layer, c = block.layer, adjacency(g, h.dtype).sum(0) + 1
    u, bonds = apply(layer.linear, h), apply(layer.messages.map, e)
    rows = [(u[i] + layer.root).relu() / c[i] for i in range(g.num_nodes)]
    for j, i, bond in zip(g.src, g.dst, bonds, strict=True):
        rows[i] = rows[i] + (u[j] + bond).relu() / (c[i] * c[j]).sqrt()
    expected = norm(layer.tail.norm, torch.stack(rows)).relu()
    assert_same_with_gradients(block(g, h, e)[0], expected, [h, e, *block.parameters()])


def test_gcn_plus_keeps_its_feed_forward_residual_without_its_own(inputs, pyg_nn):
    g, h, e = inputs
    block = block_of(GCNPlus, h, residual=False)
    layer, u = block.layer, apply(block.layer.convolution.linear, h)
    x = norm(layer.tail.norm, gine_sum(pyg_nn, g, u, e) - u + layer.convolution.bias).relu()
    expected = feed_forward(layer.feed_forward, norm(layer.feed_forward.first_norm, x))
    assert_same_with_gradients(block(g, h, e)[0], expected, [h, e, *block.parameters()])


def test_toenshoffs_gcn_drops_out_before_its_residual(pyg_nn):
    g = undirected_batch(0)
    h = torch.randn(g.num_nodes, WIDTH, dtype=torch.float64, requires_grad=True)
    arguments = {"feed_forward": False, "symmetric": True, "norm": False}
    block = block_of(GCNPlus, h, arguments, d_edge=0, activation="gelu", dropout=0.5)
    theirs, linear = pyg_nn.GCNConv(WIDTH, WIDTH).double(), block.layer.convolution.linear
    theirs.load_state_dict({"lin.weight": linear.weight, "bias": linear.bias})
    update, ours = functional.gelu(theirs(h, torch.stack([g.src, g.dst]))), block(g, h, None)[0]
    kept = ours != h
    assert 0.3 < kept.double().mean() < 0.7
    assert_same_with_gradients(ours, h + 2 * kept * update, [h])


@pytest.mark.parametrize("linear_end", [False, True], ids=["luo", "toenshoff"])
def test_gin_plus(inputs, pyg_nn, linear_end):
    g, h, e = inputs
    block = block_of(GINPlus, h, {"linear_end": linear_end})
    layer = block.layer
    z = apply(layer.second, apply(layer.first, gine_sum(pyg_nn, g, h, e)).relu())
    x = norm(layer.feed_forward.first_norm, h + (z if linear_end else z.relu()))
    assert_same_with_gradients(block(g, h, e)[0], feed_forward(layer.feed_forward, x), [h, e])


@pytest.mark.parametrize(("kind", "maps"), [("wide", 3), ("wide-4", 4)])
def test_a_wide_head(inputs, kind, maps):
    g, h, _ = inputs
    head = make_head(kind, "graph", WIDTH, 2, "mean", 0.5).to(h.dtype)
    x = torch.stack([each.mean(0) for each in h.split(g.node_counts.tolist())])
    torch.manual_seed(0)
    for at, linear in enumerate(head.maps):
        x = apply(linear, ops.dropout(functional.gelu(x) if at else x, 0.5))
    torch.manual_seed(0)
    assert_same_with_gradients(head(g, h), x, [h])
    assert len(head.maps) == maps


def test_grits_pairs_hold_the_powers_of_the_walk(inputs):
    g, h, _ = inputs
    pairs, leaving = all_pairs(g, 4, h.dtype), adjacency(g, h.dtype).T
    walk = leaving / leaving.sum(1, keepdim=True).clamp(min=1)
    j, i = pairs.graph.src, pairs.graph.dst
    together = g.graph_of_node[:, None] == g.graph_of_node
    assert torch.equal(torch.stack([i, j], 1), together.nonzero())
    torch.testing.assert_close(pairs.walks, torch.stack([walk.matrix_power(k)[i, j] for k in range(4)], 1))
    assert torch.equal(torch.stack([j, i])[:, pairs.of_edge], torch.stack([g.src, g.dst]))
    assert i[pairs.of_node].tolist() == j[pairs.of_node].tolist() == list(range(g.num_nodes))


def test_grits_attention(inputs):
    g, h, _ = inputs
    n, heads = g.num_nodes, 2
    layer = randomised(PairAttention(Context(WIDTH, WIDTH, layers=2), heads, 0.0)).to(h.dtype)
    together = g.graph_of_node[:, None] == g.graph_of_node
    e = torch.randn(n, n, WIDTH, dtype=h.dtype, requires_grad=True)
    log_degree = g.in_degree.to(h.dtype).log1p()[:, None]

    scale, shift = apply(layer.from_pair, e).chunk(2, dim=2)
    x = (apply(layer.query, h)[:, None] + apply(layer.key, h)[None]) * scale
    gates = (x.relu().sqrt() - (-x).relu().sqrt() + shift).relu()
    by_head = gates.view(n, n, heads, -1)
    scores = torch.einsum("ijhd,dh->ijh", by_head, layer.score[..., 0]).clamp(-5, 5)
    alpha = scores.masked_fill(~together[..., None], -torch.inf).softmax(1)
    messages = apply(layer.value, h).view(n, heads, -1) + torch.einsum(
        "ijhd,dhc->ijhc", by_head, layer.pair_value
    )
    z = (alpha[..., None] * messages).sum(1).flatten(1)
    z = (torch.stack([z, z * log_degree], 2) * layer.by_degree).sum(2)
    new_h = feed_forward(layer.feed_forward, norm(layer.node_norms.norm, h + apply(layer.node_mix, z)))
    new_e = norm(layer.pair_norms.norm, (e + apply(layer.pair_mix, gates))[together])

    ours = layer(all_pairs(g, 1, h.dtype).graph, h, e[together], log_degree)
    if h.dtype == torch.float64:  # the root's slope is unbounded, so single precision cannot follow it
        assert_same_with_gradients(torch.cat(ours), torch.cat([new_h, new_e]), [h, e, *layer.parameters()])
    torch.testing.assert_close(ours, (new_h, new_e), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("tabled", [False, True], ids=["a row an edge", "a table"])
def test_the_rectified_sums_kernel(inputs, tabled, threads, monkeypatch):
    g, h, e = inputs
    monkeypatch.setattr(rectified, "whole_graph_bounds", lambda g: g.node_ptr[:: 4 // threads].numpy())
    monkeypatch.setattr(rectified._backward, "_threaded", rectified._backward._serial)
    rows = torch.randint(5, (g.num_edges,)) if tabled else None
    expected = torch.zeros_like(h).index_add(0, g.dst, (h[g.src] + (e[rows] if tabled else e)).relu())
    assert_same_with_gradients(ops.rectified_sum(g, h, e[:5] if tabled else e, rows), expected, [h, e])
    spoilt = h.detach().index_fill(0, g.src[:1], torch.nan)
    assert ops.rectified_sum(g, spoilt, e)[g.dst[0]].isnan().all()


@pytest.mark.parametrize("layer", [GINE, EdgeGCN, GCNPlus, GINPlus, PNA])
def test_a_table_of_combinations_gives_what_a_row_for_each_edge_does(layer, monkeypatch):
    g = undirected_batch(0)
    g = replace(g, edge={"x": torch.stack([torch.randint(n, (g.num_edges,)) for n in (5, 6, 2)], 1)})
    settings = ModelSettings(layers=2, width=10, head="linear", edge_features=True)
    plan = Blueprint(settings, Schema((BONDS,)), Statistics(), {"node": 3}, layer)
    outputs = []
    for reads, rows in ((True, 60), (False, g.num_edges)):
        monkeypatch.setattr(layer, "reads_edge_table", reads)
        network = randomised(Stack(plan)).double()
        assert len(network.encode(g)[1]) == rows
        outputs.append(network(g).levels["node"])
    torch.testing.assert_close(*outputs)
    assert outputs[0].std(0).min() > 1e-3
