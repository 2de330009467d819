from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.layers.dir_gnn import DirGNN
from gnnkit.layers.rgcn import RGCN
from gnnkit.nn import Context
from tests.models import toys
from tests.typed.small import from_tables, write_tables

IDS_ONLY = {"model.node_embeddings": True, "data.inputs": []}


def directed_batch(seed):
    """Two graphs, with loops, repeats and isolated nodes."""
    torch.manual_seed(seed)
    src, dst = torch.cat([torch.randint(4, (2, 7)), 5 + torch.randint(3, (2, seed % 5))], dim=1)
    return Graph.from_edges(src, dst, [5, 3], edge={"x": torch.randint(3, (len(src),))})


@given(st.integers(0, 1000))
def test_the_reversed_graph_has_each_edge_turned_round_with_its_values(seed):
    g = directed_batch(seed)
    g = replace(g, edge_mask=g.dst < 5)
    turned, built = g.reversed, Graph.from_edges(g.dst, g.src, [5, 3], edge=g.edge)
    for name in ("src", "in_ptr", "node_ptr"):
        assert torch.equal(getattr(turned, name), getattr(built, name))
    assert torch.equal(turned.edge["x"], built.edge["x"])
    assert torch.equal(turned.edge_mask, turned.dst < 5)
    assert torch.equal(turned.src, g.dst[g.reverse_order]) and torch.equal(turned.dst, g.src[g.reverse_order])
    assert torch.equal(turned.reversed.edge["x"], g.edge["x"])


def test_dir_gnn_is_pygs():
    geometric = pytest.importorskip("torch_geometric.nn")
    g, ours = directed_batch(3), DirGNN(Context(4, 6), alpha=0.3)
    theirs = geometric.DirGNNConv(geometric.SAGEConv(4, 6), alpha=0.3)
    for name, own in {
        "lin": ours.own,
        "conv_in.lin_l": ours.senders,
        "conv_out.lin_l": ours.receivers,
    }.items():
        theirs.get_submodule(name).load_state_dict(own.state_dict())
    h = torch.randn(8, 4)
    torch.testing.assert_close(ours(g, h, None)[0], theirs(h, torch.stack([g.src, g.dst])))


def test_rgcn_without_its_own_term_is_pygs():
    geometric = pytest.importorskip("torch_geometric.nn")
    g, ours = directed_batch(4), RGCN(Context(4, 6, edge_types=3), own_term=False)
    theirs, h = geometric.RGCNConv(4, 6, 3, root_weight=False), torch.randn(8, 4)
    theirs.load_state_dict({"weight": ours.around.weight.T.reshape(3, 4, 6), "bias": ours.around.bias})
    torch.testing.assert_close(ours(g, h, None)[0], theirs(h, torch.stack([g.src, g.dst]), g.edge["x"]))


def test_simple_hgn_is_its_dense_formula():
    settings = {"model.width": 3, "model.args.heads": 2, "model.args.carry": 0.3, "model.head": "none"}
    model = toys.built("simple-hgn", from_tables(), settings | IDS_ONLY)
    network, g = toys.shaken(model.network).eval(), next(model.train.epoch()).graph
    types = torch.full((73, 73), -1).index_put((g.dst, g.src), g.edge["type"]).fill_diagonal_(4)
    h, before = network.own.rows, None
    for depth, layer in enumerate(network.layers):
        heads = 1 if depth == 2 else 2
        u = (h @ layer.linear.weight.T).reshape(73, heads, -1)
        r = (layer.types.weight @ layer.of_type.weight.T).reshape(5, heads, -1)
        ends = (u * layer.for_dst).sum(2)[:, None] + (u * layer.for_src).sum(2)[None]
        scores = functional.leaky_relu(ends + (r * layer.for_type).sum(2)[types], 0.05)
        alpha = scores.masked_fill(types[:, :, None] < 0, -torch.inf).softmax(1)
        before = alpha = 0.7 * alpha + 0.3 * before.detach() if depth == 1 else alpha
        z = torch.einsum("ijk,jkd->ikd", alpha, u).flatten(1) + (h @ layer.skip.weight.T if depth else 0)
        h = functional.elu(z) if depth < 2 else functional.normalize(z)
    ours = toys.predicted(network, g)
    torch.testing.assert_close(ours, h, atol=1e-4, rtol=0)
    slopes = (torch.autograd.grad(each[:, 0].sum(), network.layers[0].for_type)[0] for each in (ours, h))
    toys.assert_alike(*slopes)


@pytest.mark.parametrize("model", ["rgcn", "simple-hgn", "dir-gnn", "gcn"])
def test_a_label_is_learned_from_another_types_input(model):
    settings = {
        "model.width": 8,
        "optim.lr": 0.03,
        "data.inputs": "venue.x",
        "train.select": "loss",
        "model.head": "linear",
    }
    settings |= {} if model == "rgcn" else {"model.dropout": 0.0, "model.input_dropout": 0.0}
    (run,) = gnnkit.train(model, from_tables(), epochs=40, settings=settings)
    assert run.result.test == 100


def test_node_embeddings_are_tied_to_their_graph():
    (run,) = gnnkit.train("gcn", from_tables(), epochs=2, settings=IDS_ONLY | {"model.width": 8})
    assert run.result.params == 73 * 8 + 2 * (8 * 8 + 8) + 8 * 3 + 3
    assert gnnkit.predict(run, "tables").count == 30
    assert gnnkit.evaluate(run, source="tables", split="test")[0].value == pytest.approx(run.result.test)
    path = write_tables() / "nodes.csv"
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([header, *reversed(lines)]))
    with pytest.raises(InputError, match="tied to the graph"):
        gnnkit.predict(run, "tables")


@pytest.mark.parametrize(
    ("model", "sizes", "settings", "message"),
    [
        ("gcn", (5, 6, 7, 8, 9), {}, "needs a dataset of one graph"),
        ("graphsage", (24,), {"train.sampler": "node-wise"}, "without train.sampler"),
        ("deepset", (5, 6, 7, 8, 9), {}, "does not offer it"),
    ],
)
def test_node_embeddings_are_refused_where_nodes_have_no_lasting_number(model, sizes, settings, message):
    dataset = toys.toy(toys.NUMBERS, "node" if len(sizes) == 1 else "graph", sizes)
    with pytest.raises(InputError, match=message):
        gnnkit.train(model, dataset, settings=settings | {"model.node_embeddings": True})
