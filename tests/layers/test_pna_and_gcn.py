"""PNA against its equations written loop by loop, and GCN against its matrix."""

import math

import pytest
import torch

from gnnkit import ops
from gnnkit.layers.gcn import GCN
from gnnkit.layers.pna import PNA
from gnnkit.nn import Context
from gnnkit.nn.modules import use_backend
from tests.graphs import awkward_batch

DELTA = 1.3


def reduce(name, messages):
    deviations = messages - messages.mean(0)
    if name == "std":
        return (deviations.square().mean(0) + 1e-5).sqrt()
    if name.startswith("moment"):
        order = int(name[-1])
        moment = (deviations**order).mean(0)
        return (moment * (moment.abs() > 1e-13)).sign() * (moment.abs() + 1e-5) ** (1 / order)
    return {"mean": torch.mean, "max": torch.amax, "min": torch.amin, "sum": torch.sum}[name](messages, 0)


def pna_by_loops(layer, g, h, e, aggregators, exponents):
    weights = {name: value.double() for name, value in layer.named_parameters()}
    towers, f, _ = weights["from_src"].shape
    sizes = g.node_counts[g.graph_of_node].tolist()
    rows = []
    for i in range(g.num_nodes):
        edges, row = (g.dst == i).nonzero().flatten().tolist(), []
        for t in range(towers):
            own = slice(t * f, (t + 1) * f)
            x = h[:, own] if layer.divided else h
            to_message = torch.cat(
                [weights["from_src"][t], weights["from_dst"][t], weights["from_edge"][own].T]
            )
            messages = [
                torch.cat([x[g.src[k]], x[i], e[k]]) @ to_message + weights["message_bias"][own]
                for k in edges
            ]
            scaled = [
                (math.log(len(edges) + 1) / DELTA) ** exponent * reduce(name, torch.stack(messages))
                if edges
                else h.new_zeros(f)
                for exponent in exponents
                for name in aggregators
            ]
            to_update = torch.cat([weights["from_self"][t], weights["from_aggregates"][t].flatten(0, 2)])
            row.append(torch.cat([x[i], *scaled]) @ to_update)
        rows.append((torch.cat(row) + weights["update_bias"]) / math.sqrt(sizes[i]))
    z = torch.stack(rows)
    z = (z - z.mean(0)) / (z.var(0, correction=0) + 1e-5).sqrt()
    z = z * weights["norms.norm.weight"] + weights["norms.norm.bias"]
    return z @ weights["mix.weight"].T + weights["mix.bias"]


def assert_same_with_gradients(found, expected, leaves, tolerance):
    direction = torch.randn(found.shape)
    gradients = [torch.autograd.grad((out * direction).sum(), leaves) for out in (found, expected)]
    torch.testing.assert_close(
        [found, gradients[0]], [expected, gradients[1]], rtol=tolerance, atol=tolerance, check_dtype=False
    )


@pytest.mark.parametrize(
    ("backend", "dtype", "aggregators", "divide", "by_type"),
    [
        ("auto", torch.float32, ("mean", "max", "min", "std"), "all", True),
        ("auto", torch.float32, ("sum", "std"), "none", False),
        ("torch", torch.float64, ops.REDUCTIONS, "all", False),
        ("torch", torch.float64, ("mean", "max", "min", "std"), "none", True),
    ],
)
def test_pna_follows_its_equations(backend, dtype, aggregators, divide, by_type):
    torch.manual_seed(0)
    g = awkward_batch(1, backend=backend)
    g.edge["x"] = types = torch.randint(4, (g.num_edges,))
    ctx = Context(6, 9, d_edge=5, edge_sizes=(4,) * by_type, size_norm=True, mean_log_degree=DELTA)
    scalers = ("identity", "amplification", "attenuation", 0.5)
    layer = PNA(ctx, aggregators=aggregators, scalers=scalers, towers=3, divide_input=divide).to(dtype)
    use_backend(layer, backend)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    h = torch.randn(g.num_nodes, 6, dtype=dtype, requires_grad=True)
    table = torch.randn(4, 5, dtype=dtype, requires_grad=True)

    found, _ = layer(g, h, table if by_type else table[types])
    expected = pna_by_loops(layer, g, h.double(), table[types].double(), aggregators, (0, 1, -1, 0.5))
    tolerance = 1e-3 if dtype == torch.float32 else 1e-7
    assert_same_with_gradients(found, expected, [h, table, *layer.parameters()], tolerance)


def test_pna_starts_from_the_authors_small_weights():
    torch.manual_seed(0)
    layer = PNA(Context(70, 70, d_edge=50))
    for weight, fan_in, fan_out in (
        (layer.from_edge, 78, 14),
        (layer.from_aggregates, 182, 14),
        (layer.mix.weight, 70, 70),
    ):
        xavier = torch.nn.init.xavier_uniform_(torch.empty(fan_out, fan_in), gain=1 / fan_in)
        assert weight.abs().max().item() == pytest.approx(xavier.abs().max().item(), rel=0.02)


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("d_out", [3, 7])
def test_gcn_is_the_normalised_adjacency(self_loops, d_out):
    torch.manual_seed(0)
    g, layer = awkward_batch(2), GCN(Context(5, d_out), self_loops=self_loops)
    torch.nn.init.normal_(layer.linear.bias)
    h = torch.randn(g.num_nodes, 5, requires_grad=True)
    matrix = (self_loops * torch.eye(g.num_nodes)).index_put((g.dst, g.src), torch.ones(()), accumulate=True)
    matrix = matrix / (matrix.sum(1, keepdim=True).clamp(min=1) * matrix.sum(0).clamp(min=1)).sqrt()
    expected = matrix @ h @ layer.linear.weight.T + layer.linear.bias
    assert_same_with_gradients(layer(g, h, None)[0], expected, [h, *layer.parameters()], 1e-5)
