"""The node-level baselines against PyG's layers and dense formulas, in values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.layers.gatv2 import GATv2
from gnnkit.nn import Context
from gnnkit.nn.adjacency import with_self_loops
from gnnkit.nn.auxiliary import collecting_losses
from tests.graphs import awkward_batch
from tests.models.classic_helpers import adjacency, assert_same_with_gradients, randomised
from tests.models.node_helpers import agree, dense_smoothing, edge_index, in_float64, through
from tests.models.test_recipes import parameters, resolved


@pytest.fixture
def pyg():
    return pytest.importorskip("torch_geometric.nn")


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_self_loops_add_the_identity(edges):
    g = Graph.from_edges([a for a, _ in edges], [b for _, b in edges], 6)
    assert torch.equal(adjacency(with_self_loops(g)), adjacency(g) + torch.eye(6))


@pytest.mark.parametrize(("tied", "loops"), [(True, True), (False, False)])
def test_gatv2_is_pygs(pyg, tied, loops):
    g = awkward_batch(0)
    layer = randomised(GATv2(Context(5, 6, layers=2), heads=3, tied=tied, self_loops=loops)).double()
    conv = pyg.GATv2Conv(5, 2, 3, add_self_loops=False, bias=False)
    weights = {"lin_l.weight": layer.for_src.weight, "lin_r.weight": (layer.for_dst or layer.for_src).weight}
    edges = torch.cat([edge_index(g), torch.arange(g.num_nodes * loops).repeat(2, 1)], dim=1)
    h = torch.randn(g.num_nodes, 5, dtype=torch.float64, requires_grad=True)
    theirs = through(conv, {**weights, "att": layer.scoring}, h, edges)
    assert_same_with_gradients(layer(g, h, None)[0], theirs, [h, *layer.parameters()])


def test_sgc_is_pygs(pyg):
    network, g = in_float64("sgc", {"model.hops": 3})
    linear = network.blocks[0].layer.linear
    weights = {"lin.weight": linear.weight, "lin.bias": linear.bias}
    agree(
        network,
        g,
        network.heads[0][0](g, through(pyg.SGConv(4, 8, K=3), weights, g.node["x"], edge_index(g))),
    )


def test_appnp_is_pygs(pyg):
    network, g = in_float64("appnp", {"model.head": "none", "model.teleport": 0.2})
    first, second = (block.layer.linear for block in network.blocks)
    agree(network, g, pyg.APPNP(10, 0.2)(second(first(g.node["x"]).relu()), edge_index(g)))


def test_gcnii_is_pygs(pyg):
    network, g = in_float64("gcnii", {"model.layers": 3})
    h = first = network.start(g.node["x"]).relu()
    for depth, weight in enumerate(network.weights, 1):
        h = through(pyg.GCN2Conv(8, 0.1, 0.5, depth), {"weight1": weight}, h, first, edge_index(g)).relu()
    agree(network, g, network.head(g, h))


def test_gcniis_extra_decay_is_that_of_an_optimiser():
    network, g = in_float64("gcnii", {"model.extra_decay": 0.3})
    with collecting_losses() as losses:
        network.train()(g)
    torch.testing.assert_close(
        torch.autograd.grad(losses["decay"], network.weights)[0], 0.3 * network.weights
    )


@pytest.mark.parametrize("model", ["gcn", "graphsage", "gat"])
def test_luos_models_are_pygs_layers_beside_a_linear_map(pyg, model):
    network, g = in_float64(model, {"model.layers": 2, "model.dropout": 0.0}, recipe="luo")
    h, looped = g.node["x"], torch.cat([edge_index(g), torch.arange(g.num_nodes).repeat(2, 1)], dim=1)
    for block in network.train().blocks:
        layer, linear, norm = block.layer, block.layer.linear, block.tail.norm
        if model == "gcn":
            conv, weights = pyg.GCNConv(h.shape[1], 8), {"lin.weight": linear.weight, "bias": linear.bias}
        elif model == "gat":
            conv = pyg.GATConv(h.shape[1], 8, add_self_loops=False, bias=False)
            weights = {"lin.weight": linear.weight, "att_src": layer.for_src, "att_dst": layer.for_dst}
        else:
            conv, (own, others) = pyg.SAGEConv(h.shape[1], 8), linear.weight.chunk(2, dim=1)
            weights = {"lin_r.weight": own, "lin_l.weight": others, "lin_l.bias": linear.bias}
        z = through(conv, weights, h, looped) + block.skip(h)
        h = functional.batch_norm(z, None, None, norm.weight, norm.bias, training=True).relu()
    agree(network, g, network.heads[0][0].maps[0](h))


def separated_attention(layer, a, h):
    u = layer.inner(h)
    scores = (
        functional.leaky_relu(layer.for_src(u)[None] + layer.for_dst(u)[:, None], 0.2).exp() * a[..., None]
    )
    alpha = scores / scores.sum(1, keepdim=True).clamp(min=1e-30)
    heard = torch.einsum("ijh,jhc->ihc", alpha, u.unflatten(1, (8, -1))).flatten(1)
    return layer.outer(torch.cat([u, heard], dim=1))


PLATONOVS = {
    "mlp": lambda layer, a, h: layer.linear(h),
    "gcn": lambda layer, a, h: layer.linear(dense_smoothing(a) @ h),
    "graphsage": lambda layer, a, h: layer.linear(torch.cat([h, a @ h / a.sum(1, True).clamp(min=1)], 1)),
    "gat-sep": separated_attention,
}


@pytest.mark.parametrize("model", PLATONOVS)
def test_platonovs_models_are_their_formulas(model):
    network, g = in_float64(model, {"model.layers": 2, "model.width": 16}, recipe="platonov")
    h = functional.gelu(network.nodes.maps[0](g.node["x"]))
    for step in network.rounds:
        h = h + step.linear(functional.gelu(PLATONOVS[model](step.block.layer, adjacency(g), step.norm(h))))
    agree(network, g, network.head.heads[0].maps[0](network.norm(h)))


def linear(d_in, d_out):
    return (d_in + 1) * d_out


def luos_sage_layer(d_in):
    return linear(2 * d_in, 64) + linear(d_in, 64) + 2 * 64


@pytest.mark.parametrize(
    ("model", "entry", "recipe", "count"),
    [
        ("gcnii", "cora", None, linear(1433, 64) + 64 * 64 * 64 + linear(64, 7)),
        ("sgc", "cora", None, linear(1433, 7)),
        ("gatv2", "cora", None, linear(1433, 64) + linear(64, 7)),
        ("gcn", "cora", "luo", linear(1433, 512) + 2 * linear(512, 512) + linear(512, 7)),
        ("graphsage", "minesweeper", "luo", luos_sage_layer(7) + 14 * luos_sage_layer(64) + linear(64, 2)),
        (
            "graphsage",
            "minesweeper",
            "platonov",
            linear(7, 512) + 5 * (1024 + linear(1024, 512) + linear(512, 512)) + 1024 + linear(512, 2),
        ),
    ],
)
def test_the_recipes_have_the_published_shapes(model, entry, recipe, count):
    assert parameters(model, entry, recipe=recipe) == count


@pytest.mark.parametrize("model", ["gcn", "graphsage", "gat"])
def test_luos_scores_of_a_random_split_never_stand_beside_the_public_one(model):
    for entry in ("cora", "citeseer", "pubmed"):
        assert resolved(model, entry, recipe="luo").published is None
    assert "first three splits" in resolved(model, "minesweeper", recipe="luo").published.source
    assert resolved(model, "minesweeper", recipe="luo", params="50k").published is None
    assert resolved(model, "minesweeper").published is None


def test_platonovs_recipe_changes_the_network_or_is_refused():
    assert resolved("gps", "cora", recipe="platonov").model.network == "pre_norm"
    with pytest.raises(InputError, match="unknown recipe"):
        resolved("appnp", "cora", recipe="platonov")
