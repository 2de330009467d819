"""OGB's layers, GNN+ and GRIT against PyG's layers with the same weights, or a dense formula."""

import pytest
import torch
from torch.nn import functional

from gnnkit import ops
from gnnkit.layers.gcn_e import EdgeGCN
from gnnkit.layers.gcn_plus import GCNPlus
from gnnkit.layers.gin_plus import GINPlus
from gnnkit.layers.gine import GINE
from gnnkit.models.heads import make_head
from tests.layers.test_benchmark_layers import (  # noqa: F401
    WIDTH,
    apply,
    block_of,
    feed_forward,
    inputs,
    norm,
    pyg_nn,
)
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, undirected_batch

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
