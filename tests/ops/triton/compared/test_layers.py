"""The operations that hold most of a layer, against the reference in values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops.reference import NormState
from gnnkit.ops.triton.reductions import FUSED
from tests.ops.triton.cases import moved
from tests.ops.triton.compared.agreement import (
    DEVICE,
    assert_backends_agree,
    batch,
    eighths,
    results,
    seeds,
    some_examples,
    widths,
)


def tail(scale, bias, residual):
    state = NormState(scale, bias, torch.zeros_like(scale), torch.ones_like(scale), True)
    # Without row scales, the norm would cancel a bias before it, whose gradient would be all rounding.
    row_scale = 1 / (1 + torch.arange(len(residual)) % 3).to(residual)
    return ops.TailArguments(state, row_scale, "gelu", residual)


def gated_update(g, terms, e, weight, scale, bias):
    return torch.cat(ops.gated_update(g, terms, e, weight, tail(scale, bias, e)))


def convolve(g, h, weight, bias, scale, shift):
    scales = (g.in_degree + 1).to(h.dtype).rsqrt(), 1 / (g.in_degree + 2).to(h.dtype)
    return ops.convolve(g, h, *scales, weight, bias, tail(scale, shift, h))


def by_degree(degree):
    return torch.stack([degree**0, degree.log1p(), 1 / (degree + 1)], dim=1)


def tower_update(g, x, at_src, at_edge, *weights, reductions=FUSED, rows=None, scalers=by_degree):
    weights, rows = ops.TowerWeights(*weights), moved(rows, x.device)
    return ops.tower_update(g, x, at_src, reductions, weights, scalers, at_edge=at_edge, edge_rows=rows)


def tower_weights(towers, f, out, reductions=5):
    return (towers, f, f), (towers, f, out), (towers, 3, reductions, f, out), (towers * out,)


def moments(g, at_edge):
    return ops.aggregate(g, None, ["max", "moment4", "min", "std"], at_edge=at_edge)


def lookup(g, table):
    return ops.lookup(table, g.src % len(table), backend=g.backend)


def case(name, g, d=3):
    n, m = g.num_nodes, g.num_edges
    function, *shapes = {
        "gated_update": (gated_update, (n, 4 * d), (m, d), (d, d), (d,), (d,)),
        "convolve": (convolve, (n, d), (d, d), (d,), (d,), (d,)),
        "tower_update": (tower_update, (n, 2 * d), (n, 2 * d), (m, 2 * d), *tower_weights(2, d, 2)),
        "map_ends": (ops.map_ends, (n, d), (n, d), (2, d), (2,)),
        "sum_with_own": (ops.sum_with_own, (n, d), ()),
        "unit_rows": (lambda g, x: ops.unit_rows(x, "relu", backend=g.backend), (n, d)),
        "lookup": (lookup, (4, d)),
        "moments": (moments, (m, d)),
    }[name]
    return function, [torch.randn(shape) / 4 for shape in shapes]


# Forward and backward. A tail is three of each.
LAUNCHES = {
    "gated_update": 9,
    "convolve": 8,
    "tower_update": 5,
    "map_ends": 3,
    "sum_with_own": 2,
    "unit_rows": 2,
    "lookup": 1,
}


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("width", [3, 33])
@pytest.mark.parametrize("name", [*LAUNCHES, "moments"])
def test_it_equals_the_reference(name, width):
    g = batch(2)
    function, inputs = case(name, g, width)
    assert_backends_agree(g, function, *inputs)


@pytest.mark.parametrize("nodes", [0, 2])
@pytest.mark.parametrize("name", LAUNCHES)
def test_it_takes_a_graph_without_edges(name, nodes):
    torch.manual_seed(0)
    g = Graph.from_edges([], [], [nodes])
    function, inputs = case(name, g)
    assert_backends_agree(g, function, *inputs)


@pytest.mark.parametrize("name", [*LAUNCHES, "moments"])
def test_it_leaves_no_sum_over_edges_to_torch(name):
    g = batch(2)
    function, inputs = case(name, g)
    with Calls() as calls:
        results(function, [moved(each, DEVICE) for each in (g, *inputs)])
    # A moment's deviations are gathered by torch, whose backward is an `index_add`.
    sums = ("scatter", "index_put", "embedding") + ("index_add",) * (name != "moments")
    assert calls.names and not [each for each in calls.names if each.startswith(sums)]


@pytest.mark.parametrize("name", LAUNCHES)
def test_it_takes_its_own_route(name, launches, monkeypatch):
    kernels, given = pytest.importorskip("gnnkit.ops.triton"), []
    fused = getattr(kernels, name)

    def watched(*arguments):
        given.append(fused(*arguments))
        return given[-1]

    look_up = ops.dispatch._lookup
    monkeypatch.setattr(ops.dispatch, "_lookup", lambda *key: watched if key[1] == name else look_up(*key))
    g = batch(2)
    function, inputs = case(name, g)
    results(function, [moved(each, DEVICE) for each in (g, *inputs)])
    assert len(given) == 1 and given[0] is not None
    assert len(launches) == LAUNCHES[name]


@some_examples
@given(seeds, st.sampled_from([1, 3]), st.sampled_from([1, 14]), st.sampled_from([1, 13]), st.data())
def test_towers_with_an_edge_table_and_ties(seed, towers, f, out, data):
    g, reductions = batch(seed), data.draw(st.permutations(FUSED))[: data.draw(st.integers(1, 5))]
    terms = [eighths(rows, towers * f, ties=True) for rows in (g.num_nodes, g.num_nodes, 4)]
    weights = [torch.randn(shape) / 8 for shape in tower_weights(towers, f, out, len(reductions))]
    options = {"reductions": reductions, "rows": torch.randint(4, (g.num_edges,))}
    assert_backends_agree(g, lambda *inputs: tower_update(*inputs, **options), *terms, *weights)


def test_learned_scalers_get_their_gradient():
    def learned(g, exponents, *inputs):
        return tower_update(g, *inputs, scalers=lambda degree: (degree[:, None] + 1) ** exponents)

    g = batch(0)
    assert_backends_agree(g, learned, -torch.rand(3), *case("tower_update", g)[1])


@pytest.mark.parametrize("used", [0, 1], ids=["the nodes", "the scores"])
def test_gates_without_a_tail_on_edges_of_another_width(used):
    g = batch(used)
    inputs = torch.randn(12, g.num_nodes).T, torch.randn(g.num_edges, 5), torch.randn(3, 5)
    assert_backends_agree(g, lambda *inputs: ops.gated_update(*inputs)[used], *inputs)


def test_a_plain_number_weighs_the_own_state():
    g = batch(0)
    assert_backends_agree(g, lambda g, h: ops.sum_with_own(g, h, 1.5), torch.randn(3, g.num_nodes).T)


@some_examples
@given(seeds, widths, st.booleans())
def test_ends_that_cancel(seed, width, relu):
    g = batch(seed)
    ends = [eighths(g.num_nodes, width, ties=True) for _ in range(2)]
    maps = eighths(2, width, ties=False), eighths(2, 1, ties=False)[:, 0]
    assert_backends_agree(g, lambda *inputs: ops.map_ends(*inputs, relu=relu), *ends, *maps)


@some_examples
@given(seeds, st.sampled_from([2, 32, 70]), st.sampled_from(["relu", "none", "elu"]))
def test_unit_rows_of_no_length_and_of_little(seed, width, activation):
    g = batch(seed)
    sizes = torch.tensor([0, 1e-14, 1e-13, 1e-3, 1e3] * 4)[:, None]
    # Scaled inside, so that every row's gradient is of one size.
    assert_backends_agree(
        g,
        lambda g, x: ops.unit_rows(x * sizes.to(x), activation, backend=g.backend),
        torch.randn(20, width),
    )
