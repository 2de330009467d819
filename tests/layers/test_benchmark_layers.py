"""Each layer, with its tail, against DGL's or PyG's layer with the same weights, or a dense formula."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from gnnkit.layers.gat import GAT
from gnnkit.layers.gatedgcn import GatedGCN
from gnnkit.layers.gatedgcn_plus import GatedGCNPlus
from gnnkit.layers.gcn_mean import MeanGCN
from gnnkit.layers.gin import GIN
from gnnkit.layers.gps import GPS
from gnnkit.layers.graphsage import GraphSage
from gnnkit.layers.mlp import NodeLinear
from gnnkit.layers.mlp_gated import GatedNodeLinear
from gnnkit.layers.monet import MoNet
from gnnkit.models.stack import Block
from gnnkit.nn import Context
from gnnkit.nn.set2set import Set2Set
from gnnkit.ops.dgl_library import to_dgl
from tests.graphs import awkward_batch
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, randomised

WIDTH = 8


@pytest.fixture(params=[(0, torch.float64), (1, torch.float32)], ids=["reference", "kernels"])
def inputs(request):
    seed, dtype = request.param
    g = awkward_batch(seed)
    torch.manual_seed(seed)
    return g, *(
        torch.randn(rows, WIDTH, dtype=dtype, requires_grad=True) for rows in (g.num_nodes, g.num_edges)
    )


@pytest.fixture
def dgl_nn():
    return pytest.importorskip("dgl.nn")


@pytest.fixture
def pyg_nn():
    return pytest.importorskip("torch_geometric.nn")


def block_of(cls, like, arguments=None, **context):
    ctx = Context(WIDTH, WIDTH, **{"layers": 2, "d_edge": WIDTH, **context})
    return randomised(Block(cls(ctx, **arguments or {}), ctx)).to(like.dtype)


def borrow(theirs, ours, *inputs):
    """Their module's output with our tensors in place of all its parameters, so that gradients reach ours."""
    assert set(ours) >= {name for name, _ in theirs.named_parameters()}
    return torch.func.functional_call(theirs, ours, inputs)


def affine(**linears):
    return {
        f"{name}.{key}": each for name, linear in linears.items() for key, each in linear.named_parameters()
    }


def apply(linear, x):
    return functional.linear(x, linear.weight, linear.bias)


def norm(module, x):
    return functional.batch_norm(x, None, None, module.weight, module.bias, training=True)


def feed_forward(module, x):
    return norm(module.norm, x + apply(module.narrow, apply(module.widen, x).relu()))


def assert_same(block, ours, theirs, *states):
    assert_same_with_gradients(ours, theirs, [*states, *block.parameters()])


def gated(layer, g, h, e):
    """By one-hot matrices of the edges' ends: DGL 1.1 and PyG lack this layer with its edge state."""
    src, dst = (functional.one_hot(ends, g.num_nodes).to(h.dtype) for ends in (g.src, g.dst))
    scores = apply(layer.from_edge, e) + apply(layer.from_src, src @ h) + apply(layer.from_dst, dst @ h)
    total = dst.T @ (scores.sigmoid() * apply(layer.message, src @ h))
    return apply(layer.own, h) + total / (dst.T @ scores.sigmoid() + 1e-6), scores


def test_mlp(inputs):
    g, h, _ = inputs
    block = block_of(NodeLinear, h, batch_norm=False, residual=False)
    assert_same(block, block(g, h, None)[0], apply(block.layer.linear, h).relu(), h)


def test_gated_mlp(inputs):
    g, h, _ = inputs
    block = block_of(GatedNodeLinear, h, batch_norm=False, residual=False, index=1)
    hidden = apply(block.layer.linear, h).relu()
    assert_same(block, block(g, h, None)[0], hidden * apply(block.layer.gate, hidden).sigmoid(), h)


def test_mean_gcn_with_size_norm(inputs):
    g, h, _ = inputs
    block, dense = block_of(MeanGCN, h, size_norm=True), adjacency(g, h.dtype)
    z = apply(block.layer.linear, dense @ h / dense.sum(1, keepdim=True).clamp(min=1))
    z = torch.cat([rows / len(rows) ** 0.5 for rows in z.split(g.node_counts.tolist())])
    assert_same(block, block(g, h, None)[0], h + norm(block.tail.norm, z).relu(), h)


@pytest.mark.parametrize("aggregator", ["mean", "max-pool", "lstm"])
def test_graphsage(inputs, aggregator, dgl_nn):
    g, h, _ = inputs
    block = block_of(GraphSage, h, {"aggregator": aggregator})
    layer = block.layer
    own, neighbours = layer.linear.weight.chunk(2, dim=1)
    weights = {"fc_self.weight": own, "fc_self.bias": layer.linear.bias, "fc_neigh.weight": neighbours}
    weights |= affine(fc_pool=layer.pool) if layer.pool else affine(lstm=layer.lstm) if layer.lstm else {}
    z = borrow(dgl_nn.SAGEConv(WIDTH, WIDTH, aggregator.removeprefix("max-")), weights, to_dgl(g), h)
    expected = h + norm(layer.norms.norm, (z / z.norm(dim=1, keepdim=True)).relu())
    assert_same(block, block(g, h, None)[0], expected, h)


def test_gin(inputs, dgl_nn):
    g, h, _ = inputs
    block = block_of(GIN, h)
    total = borrow(dgl_nn.GINConv(learn_eps=True), {"eps": block.layer.eps}, to_dgl(g), h)
    (first, second), (inner,) = block.layer.mlp.maps, block.layer.mlp.norms
    z = apply(second, norm(inner, apply(first, total)).relu())
    assert_same(block, block(g, h, None)[0], h + norm(block.tail.norm, z).relu(), h)


@pytest.mark.parametrize(("index", "heads", "slope"), [(0, 4, 0.2), (1, 1, 0.01)])
def test_gat_has_one_head_in_its_last_layer(inputs, index, heads, slope, dgl_nn):
    g, h, _ = inputs
    block = block_of(GAT, h, {"heads": 4, "slope": slope}, index=index, activation="elu")
    layer = block.layer
    conv = dgl_nn.GATConv(
        WIDTH, WIDTH // heads, heads, negative_slope=slope, allow_zero_in_degree=True, bias=False
    )
    weights = {"fc.weight": layer.linear.weight, "attn_l": layer.for_src, "attn_r": layer.for_dst}
    z = borrow(conv, weights, to_dgl(g), h).flatten(1)
    assert_same(block, block(g, h, None)[0], h + functional.elu(norm(block.tail.norm, z)), h)


def test_gat_with_attention_dropout_averages_to_gat_without(inputs):
    g, h, _ = inputs
    layer = block_of(GAT, h, dropout=0.2).layer
    with torch.no_grad():
        draws = torch.stack([layer(g, h, None)[0] for _ in range(200)])
        error = (draws.mean(0) - layer.eval()(g, h, None)[0]).abs()
    assert draws.std(0).max() > 0.1
    assert (error <= 5 * draws.std(0) / 200**0.5 + 1e-5).all()


def test_monet(inputs, dgl_nn):
    g, h, _ = inputs
    block = block_of(MoNet, h)
    layer, scale = block.layer, (adjacency(g, h.dtype).sum(1) + 1) ** -0.5
    pseudo = apply(layer.place, torch.stack([scale[g.src], scale[g.dst]], dim=1)).tanh()
    conv = dgl_nn.GMMConv(WIDTH, WIDTH, 2, 3, bias=False, allow_zero_in_degree=True)
    weights = {"mu": layer.centres, "inv_sigma": layer.sharpness, "fc.weight": layer.linear.weight}
    z = borrow(conv, weights, to_dgl(g), h, pseudo)
    assert_same(block, block(g, h, None)[0], h + norm(layer.tail.norm, z).relu() + layer.bias, h)


def test_gatedgcn(inputs):
    g, h, e = inputs
    block = block_of(GatedGCN, h)
    z, scores = gated(block.layer, g, h, e)
    expected = [h + norm(block.tail.norm, z).relu(), e + norm(block.edge_tail.norm, scores).relu()]
    assert_same(block, torch.cat(block(g, h, e)), torch.cat(expected), h, e)


def test_gatedgcn_plus(inputs):
    g, h, e = inputs
    block = block_of(GatedGCNPlus, h)
    layer, local = block.layer, block.layer.round
    z, scores = gated(local.gated, g, h, e)
    nodes = feed_forward(layer.feed_forward, norm(layer.norm, h + norm(local.tail.norm, z).relu()))
    edges = e + norm(local.edge_tail.norm, scores).relu()
    assert_same(block, torch.cat(block(g, h, e)), torch.cat([nodes, edges]), h, e)


def test_gps(inputs, pyg_nn):
    g, h, e = inputs
    block = block_of(GPS, h, {"heads": 2, "attention_dropout": 0.0})
    layer = block.layer
    local = pyg_nn.GINEConv(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)))
    conv = pyg_nn.GPSConv(WIDTH, local, heads=2).to(h.dtype)
    modules = {
        "conv.nn.0": layer.local.mlp.maps[0],
        "conv.nn.2": layer.local.mlp.maps[1],
        "attn.out_proj": layer.attention.mix,
        "mlp.0": layer.feed_forward.widen,
        "mlp.3": layer.feed_forward.narrow,
        "norm1.module": layer.local_norms.norm,
        "norm2.module": layer.attention_norms.norm,
        "norm3.module": layer.feed_forward.norm,
    }
    project = layer.attention.project
    weights = affine(**modules) | {"attn.in_proj_weight": project.weight, "attn.in_proj_bias": project.bias}
    edges = torch.stack([g.src, g.dst])
    expected = torch.func.functional_call(conv, weights, (h, edges, g.graph_of_node), {"edge_attr": e})
    assert_same(block, block(g, h, e)[0], expected, h, e)


def test_set2set(inputs, pyg_nn):
    g, h, _ = inputs
    ours = randomised(Set2Set(WIDTH)).to(h.dtype)
    weights = {f"lstm.{name}_l0": each for name, each in ours.lstm.named_parameters()}
    assert_same(ours, ours(g, h, 3), borrow(pyg_nn.Set2Set(WIDTH, 3), weights, h, g.graph_of_node), h)
