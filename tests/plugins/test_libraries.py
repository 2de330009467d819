"""Unchanged layers of PyG and DGL, against dense formulas and the libraries' own results."""

import pytest
import torch

from gnnkit import Context, Graph, InputError
from gnnkit.models.arguments import share_out
from gnnkit.models.plugins.layer import load_layer
from gnnkit.models.stack import Stack
from gnnkit.nn import UnsuitableWidth
from gnnkit.plugins.finding import find_plugin
from tests.graphs import awkward_batch
from tests.plugins.writing import write


def built(name, ctx, **arguments):
    pytest.importorskip("dgl" if "dgl" in name else "torch_geometric")
    cls = load_layer(find_plugin(name))
    return cls(ctx, **share_out(arguments, Stack, cls)[1])


def adjacency(g):
    return torch.zeros(g.num_nodes, g.num_nodes).index_put((g.dst, g.src), torch.ones(()), accumulate=True)


@pytest.mark.parametrize("seed", range(3))
def test_messages_go_from_source_to_destination(seed):
    g = awkward_batch(seed)
    h = torch.randn(g.num_nodes, 3, generator=torch.Generator().manual_seed(seed))
    mean = adjacency(g) @ h / g.in_degree.clamp(min=1)[:, None]
    pyg = built("torch_geometric.nn:SAGEConv", Context(3, 5))
    torch.testing.assert_close(pyg(g, h, None)[0], pyg.inner.lin_l(mean) + pyg.inner.lin_r(h))
    dgl = built("dgl.nn:SAGEConv", Context(3, 5), aggregator_type="mean")
    torch.testing.assert_close(dgl(g, h, None)[0], dgl.inner.fc_neigh(mean) + dgl.inner.fc_self(h))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("torch_geometric.nn:GATv2Conv", {"heads": 4}),
        ("torch_geometric.nn:GATv2Conv", {"heads": 5, "concat": False}),
        ("torch_geometric.nn:MixHopConv", {}),
        ("torch_geometric.nn:GCNConv", {"cached": True, "aggr": "mean"}),
        ("dgl.nn:GATConv", {"num_heads": 3, "allow_zero_in_degree": True}),
        ("dgl.nn:GraphConv", {"norm": "none", "allow_zero_in_degree": True}),
    ],
)
def test_heads_share_the_width(name, arguments):
    g = awkward_batch(0)
    assert built(name, Context(6, 12), **arguments)(g, torch.ones(g.num_nodes, 6), None)[0].shape == (
        g.num_nodes,
        12,
    )


def test_a_width_that_the_heads_do_not_divide_is_explained():
    with pytest.raises(UnsuitableWidth, match="joins 4 heads, so its width must be a multiple of 4, not 10"):
        built("torch_geometric.nn:GATv2Conv", Context(6, 10), heads=4)


def test_edge_features_stay_with_their_edges():
    g = awkward_batch(1)
    h, e = torch.randn(g.num_nodes, 4), torch.randn(g.num_edges, 3)
    ctx = Context(4, 4, d_edge=3)
    shuffled = torch.randperm(g.num_edges)
    src, dst = g.src[shuffled], g.dst[shuffled]

    pyg = built("torch_geometric.nn:GATv2Conv", ctx, heads=2)
    torch.testing.assert_close(pyg(g, h, e)[0], pyg.inner(h, torch.stack([src, dst]), e[shuffled]))
    assert built("torch_geometric.nn:GATv2Conv", Context(4, 4)).inner.lin_edge is None

    dgl = built("dgl.nn:EdgeGATConv", ctx, num_heads=2, allow_zero_in_degree=True)
    graph = pytest.importorskip("dgl").graph((src, dst), num_nodes=g.num_nodes)
    torch.testing.assert_close(dgl(g, h, e)[0], dgl.inner(graph, h, e[shuffled]).flatten(1))


@pytest.mark.parametrize(
    ("name", "d_edge", "arguments", "message"),
    [
        ("torch_geometric.nn:SAGEConv", 3, {}, "model.edge_features has no effect on SAGEConv"),
        ("torch_geometric.nn:GATv2Conv", 0, {"edge_dim": 3}, "leave out model.args.edge_dim"),
        ("torch_geometric.nn:GATv2Conv", 0, {"head": 3}, "Did you mean 'model.args.heads'"),
        ("dgl.nn:SAGEConv", 0, {}, "--set model.args.aggregator_type=VALUE"),
        ("dgl.nn:SAGEConv", 0, {"aggregator_type": "median"}, r"sageconv\.py, line \d+: DGLError: Invalid"),
    ],
)
def test_settings_that_cannot_work_are_explained(name, d_edge, arguments, message):
    with pytest.raises(InputError, match=message):
        built(name, Context(4, 4, d_edge=d_edge), **arguments)


def test_users_own_layers_in_either_style():
    write(
        "mine_pyg.py",
        """
        from torch_geometric.nn import Linear, MessagePassing

        class Sum(MessagePassing):
            def __init__(self, in_channels, out_channels):
                super().__init__(aggr="add")
                self.linear = Linear(-1, out_channels)

            def forward(self, x, edge_index):
                return self.linear(self.propagate(edge_index, x=x))

            def message(self, x_j):
                return 2 * x_j
        """,
    )
    write(
        "dgl.py",
        """
        import dgl.function as fn
        from torch import nn

        class Sum(nn.Module):
            def __init__(self, in_feats, out_feats):
                super().__init__()
                self.linear = nn.Linear(in_feats, out_feats)

            def forward(self, graph, feat):
                assert "h" not in graph.ndata
                graph.ndata["h"] = 2 * feat
                graph.update_all(fn.copy_u("h", "m"), fn.sum("m", "h"))
                return self.linear(graph.ndata["h"])
        """,
    )
    g = awkward_batch(2)
    h = torch.randn(g.num_nodes, 3)
    for name in ("mine_pyg.py:Sum", "dgl.py:Sum"):
        layer = built(name, Context(3, 5))
        for _ in range(2):
            torch.testing.assert_close(layer(g, h, None)[0], layer.inner.linear(2 * adjacency(g) @ h))


def perceptron_of(inner, x):
    first, _, second = inner
    return second(first(x).relu())


def test_layers_that_wrap_a_network_get_one():
    g = awkward_batch(3)
    h, e, ctx = torch.randn(g.num_nodes, 4), torch.randn(g.num_edges, 3), Context(4, 6, d_edge=3)

    gin = built("torch_geometric.nn:GINConv", Context(4, 6), eps=0.5)
    torch.testing.assert_close(gin(g, h, None)[0], perceptron_of(gin.inner.nn, 1.5 * h + adjacency(g) @ h))

    gine = built("torch_geometric.nn:GINEConv", ctx)
    heard = h.index_add(0, g.dst, (h[g.src] + gine.inner.lin(e)).relu())
    torch.testing.assert_close(gine(g, h, e)[0], perceptron_of(gine.inner.nn, heard))

    edge = built("torch_geometric.nn:EdgeConv", Context(4, 6), aggr="sum")
    messages = perceptron_of(edge.inner.nn, torch.cat([h[g.dst], h[g.src] - h[g.dst]], dim=1))
    torch.testing.assert_close(edge(g, h, None)[0], torch.zeros(len(h), 6).index_add(0, g.dst, messages))


@pytest.mark.parametrize(
    ("name", "d_edge"), [("GPSConv", 0), ("GPSConv", 3), ("NNConv", 3), ("DirGNNConv", 0)]
)
def test_other_wrappers_read_neighbours_and_the_edges_that_they_are_given(name, d_edge):
    g = awkward_batch(3)
    h, e = torch.randn(g.num_nodes, 4), torch.randn(g.num_edges, d_edge, requires_grad=True)
    layer = built(f"torch_geometric.nn:{name}", Context(4, 4, d_edge=d_edge)).eval()
    out = layer(g, h, e if d_edge else None)[0]
    unlinked = Graph.from_edges([], [], g.node_counts.tolist())
    assert not torch.allclose(out, layer(unlinked, h, e[:0] if d_edge else None)[0])
    assert not d_edge or torch.autograd.grad(out.square().sum(), e)[0].any()
