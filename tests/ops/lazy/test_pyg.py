"""PyG's convolutions, unchanged. `make test-fusion` runs them all, in every way."""

import copy
import os

import pytest
import torch
from torch import nn
from torch.func import functional_call

from tests.ops.lazy.comparing import assert_as_plain, fallbacks, randn, random_graph

conv = pytest.importorskip("torch_geometric.nn.conv")

IN, OUT, EDGE, NODES, EDGES = 20, 6, 3, 12, 50


def mlp(d_in, d_out):
    return nn.Sequential(nn.Linear(d_in, 9), nn.ReLU(), nn.Linear(9, d_out))


def pna(**more):
    degrees = torch.tensor([2, 1, 2, 3, 1, 2, 1])
    return conv.PNAConv(
        IN, OUT, ["mean", "max", "min", "std"], ["identity", "amplification"], degrees, **more
    )


NAMES = {**vars(conv), "mlp": mlp, "pna": pna, "I": IN, "O": OUT, "E": EDGE, "N": NODES}
# A constructor, and what forward takes: x, the edges i, their features e, weights w and types t, places p.
WHOLLY_FUSED = """GCNConv(I, O): x, i
GATv2Conv(I, O, heads=4, edge_dim=E, dropout=0.2): x, i, e
TransformerConv(I, O, heads=4, edge_dim=E, beta=True): x, i, e
GINEConv(mlp(I, O), edge_dim=E): x, i, e
EdgeConv(mlp(2 * I, O)): x, i
ResGatedGraphConv(I, O): x, i""".splitlines()
OTHERS = """AGNNConv(): x, i
APPNP(3, 0.1, dropout=0.2): x, i, w
ARMAConv(I, O, num_stacks=2, num_layers=2): x, i
AntiSymmetricConv(I, num_iters=2): x, i
CGConv(I, dim=E): x, i, e
CGConv(I, batch_norm=True, aggr='max'): x, i
ChebConv(I, O, K=3): x, i, w
ClusterGCNConv(I, O, diag_lambda=0.5): x, i
DNAConv(I, heads=2, groups=2): torch.stack([x, -x.sin()], 1), i
DirGNNConv(SAGEConv(I, O)): x, i
EGConv(I, 8, aggregators=['symnorm', 'max', 'std'], num_heads=4): x, i
EGConv(I, 8): x, i
FAConv(I, dropout=0.2): x, x.cos(), i
FastRGCNConv(I, O, 3): x, i, t
FastRGCNConv(I, O, 3, num_blocks=2): x, i, t
FeaStConv(I, O): x, i
FeaStConv(I, O, heads=4): x, i
FiLMConv(I, O): x, i
FiLMConv(I, O, num_relations=3): x, i, t
GATConv(I, O): x, i
GATConv(I, O, heads=4, edge_dim=E, concat=False): x, i, e
GATConv(I, O, heads=2): x, i, return_attention_weights=True
GATv2Conv(I, O): x, i
GATv2Conv(I, 16, heads=4, add_self_loops=False, share_weights=True, residual=True): x, i
GCN2Conv(I, 0.1, 0.5, 1): x, x.cos(), i
GCNConv(I, O, improved=True, cached=True): x, i, w
GCNConv(I, O, flow='target_to_source'): x, i
GCNConv(I, O, decomposed_layers=2): x, i
GENConv(I, O, learn_t=True, msg_norm=True, edge_dim=E): x, i, e
GENConv(I, O): x, i
GENConv(I, O, aggr='powermean', learn_p=True): x, i
GINConv(mlp(I, O), train_eps=True): x, i
GMMConv(I, O, dim=E, kernel_size=3): x, i, e
GMMConv(I, O, dim=E, kernel_size=2, separate_gaussians=True): x, i, e
GPSConv(I, GINEConv(mlp(I, I), edge_dim=E), heads=2): x, i, edge_attr=e
GatedGraphConv(24, 2): x, i, w
GeneralConv(I, O, E, attention=True, heads=4, directed_msg=False): x, i, e
GeneralConv(I, O, attention=True, attention_type='dot_product', l2_normalize=True): x, i
GraphConv(I, O, aggr='max'): x, i, w
HEATConv(I, O, 2, 3, 4, E, 5, heads=2): x, i, torch.arange(N) % 2, t, e
HANConv(I, 8, (['n'], [('n', 'to', 'n')]), heads=2): {'n': x}, {('n', 'to', 'n'): i}
HGTConv(I, 8, (['n'], [('n', 'to', 'n')]), heads=2): {'n': x}, {('n', 'to', 'n'): i}
HeteroConv(dict([(('n', 'to', 'n'), GATConv(I, O))])): {'n': x}, {('n', 'to', 'n'): i}
HypergraphConv(I, O): x, i
HypergraphConv(I, O, use_attention=True, heads=2): x, i, hyperedge_attr=x[: int(i[1].max()) + 1]
LEConv(I, O): x, i, w
LGConv(): x, i, w
MFConv(I, O): x, i
MixHopConv(I, O): x, i
NNConv(I, O, mlp(E, I * O)): x, i, e
PDNConv(I, O, E, 5): x, i, e
PPFConv(mlp(I + 4, O)): x, p, p.cos(), i
PointGNNConv(mlp(I, 3), mlp(I + 3, 7), mlp(7, I)): x, p, i
PointNetConv(mlp(I + 3, O), mlp(O, O)): x, p, i
PointTransformerConv(I, O): x, p, i
RGATConv(I, O, 3, heads=2, edge_dim=E): x, i, t, e
RGCNConv(I, O, 3, num_bases=2): x, i, t
ResGatedGraphConv(I, O, edge_dim=E): x, i, e
SAGEConv(I, O): x, i
SAGEConv(I, O, aggr=['min', 'var', 'softmax', 'mul'], project=True): x, i
SAGEConv(I, O, aggr='lstm'): x, i
SGConv(I, O, K=2): x, i
SSGConv(I, O, 0.1, K=2): x, i, w
SignedConv(I, O, first_aggr=True): x, i, i.flip(0)[:, 5:]
SimpleConv('mean', 'cat'): x, i, w
SuperGATConv(I, O, heads=2): x, i, i.flip(0)
TAGConv(I, O): x, i
TransformerConv(I, O): x, i
WLConvContinuous(): x, i, w
pna(): x, i
pna(edge_dim=E, towers=2, pre_layers=2): x, i, e""".splitlines()
# They need compiled extensions or a GPU, or have no gradient.
UNBUILT = """CuGraphGATConv CuGraphRGCNConv CuGraphSAGEConv DynamicEdgeConv FusedGATConv GravNetConv PANConv
SplineConv XConv WLConv MessagePassing MeshCNNConv"""
EVERY_WAY = "GNNKIT_TEST_PROGRAMS" in os.environ


def compared(line, *, training=True, **options):
    built, _, arguments = line.partition("): ")
    torch.manual_seed(0)
    layer, g = eval(f"{built})", NAMES).train(training), random_graph(1, NODES, EDGES)
    weights = dict(layer.named_parameters())
    copies = [copy.deepcopy(layer).to(dtype) for dtype in (torch.float64, torch.float32, torch.float32)]

    def run(g, x, e, w, p, *values):
        own, given = copies.pop(0) if len(copies) > 1 else copies[0], dict(zip(weights, values, strict=True))
        known = {
            "x": x,
            "e": e,
            "w": w,
            "p": p,
            "i": torch.stack([g.src, g.dst]),
            "t": torch.arange(EDGES) % 3,
        }
        known["call"] = lambda *args, **kwargs: functional_call(own, given, args, kwargs)
        out = eval(f"call({arguments})", {"torch": torch, "N": NODES}, known)
        return [each for each in torch.utils._pytree.tree_leaves(out) if each.is_floating_point()]

    inputs = randn(0, NODES, IN), randn(1, EDGES, EDGE), randn(2, EDGES).abs() + 0.1, randn(3, NODES, 3)
    # Biases start at 0, which would hide one that is added too often.
    moved = [
        each.detach() + 0.1 * randn(k, each.numel()).view_as(each) for k, each in enumerate(weights.values())
    ]
    return assert_as_plain(run, g, *inputs, *moved, **options)


@pytest.mark.parametrize("line", WHOLLY_FUSED)
def test_the_usual_layers_are_fused_whole(line):
    account = compared(line)
    assert account.done["kernels"] and not fallbacks(account)


@pytest.mark.skipif(not EVERY_WAY, reason="make test-fusion runs it")
@pytest.mark.parametrize("way", [{}, {"training": False, "order": 0}, {"fusion": "maps"}], ids=str)
@pytest.mark.parametrize("line", WHOLLY_FUSED + OTHERS)
def test_a_convolution_gives_plain_torchs_values_and_gradients(line, way):
    compared(line, **way)


def test_no_convolution_is_forgotten():
    tried = {line.partition("(")[0] for line in WHOLLY_FUSED + OTHERS} | {"PNAConv"}
    assert set(conv.__all__) - tried <= set(UNBUILT.split())
