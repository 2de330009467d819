"""The reference operations against dense formulas and torch's own modules."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.nn import BatchNorm
from gnnkit.ops.reference import NormState
from tests.graphs import awkward_batch, values_and_gradients

seeds = st.integers(0, 2**31)
both_backends = pytest.mark.parametrize("backend", ["auto", "torch"])


def star(leaves, backend):
    return Graph.from_edges(range(1, leaves + 1), [0] * leaves, leaves + 1, backend=backend)


@given(seeds)
def test_propagate_is_a_matrix_product(seed):
    torch.manual_seed(seed)
    g = awkward_batch(seed, backend="torch")
    h, weight = torch.randn(g.num_nodes, 3), torch.randn(g.num_edges)
    matrix = torch.zeros(g.num_nodes, g.num_nodes).index_put((g.dst, g.src), weight, accumulate=True)
    torch.testing.assert_close(ops.propagate(g, h, weight=weight), matrix @ h)


@given(seeds)
def test_edge_softmax_and_pooling_by_loops(seed):
    torch.manual_seed(seed)
    g = awkward_batch(seed, backend="torch")
    scores, h = 100 * torch.randn(g.num_edges, 2), torch.randn(g.num_nodes, 3)
    by_node = torch.cat([each.softmax(0) for each in scores.split(g.in_degree.tolist())])
    torch.testing.assert_close(ops.edge_softmax(g, scores), by_node)
    for name, reduce in (("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)):
        by_graph = torch.stack([reduce(each, 0) for each in h.split(g.node_counts.tolist())])
        torch.testing.assert_close(ops.pool(g, h, name), by_graph)


@both_backends
def test_std_does_not_cancel(backend):
    h = torch.tensor([[0.0], [10000], [10001]])
    assert ops.aggregate(star(2, backend), h, ["std"])[0].item() == pytest.approx(0.5, abs=1e-4)


@both_backends
@pytest.mark.parametrize("reductions", [["std"], ops.REDUCTIONS])
@pytest.mark.parametrize("leaves", [0, 1, 2])
def test_equal_messages_give_finite_values_and_gradients(backend, reductions, leaves):
    g = star(leaves, backend)
    results = values_and_gradients(lambda h: ops.aggregate(g, h, reductions), torch.ones(leaves + 1, 2))
    assert all(each.isfinite().all() for each in results)
    assert not results[0][1:].any()


@both_backends
@pytest.mark.parametrize("level", [0.0, 2.0])
def test_ties_share_the_gradient_equally(backend, level):
    h = torch.tensor([[9.0], [level], [level], [-1.0]], requires_grad=True)
    ops.aggregate(star(3, backend), h, ["max"]).sum().backward()
    assert h.grad.flatten().tolist() == [0, 0.5, 0.5, 0]


def test_rounding_does_not_choose_the_sign_of_an_odd_moment():
    h = torch.randn(3, 1000, generator=torch.Generator().manual_seed(0))
    assert not ops.aggregate(star(2, "torch"), h, ["moment3", "moment5"]).any()


@both_backends
def test_batch_norm_is_torchs(backend):
    torch.manual_seed(0)
    ours, theirs = BatchNorm(5), torch.nn.BatchNorm1d(5)
    ours.backend = backend
    for training in (True, True, False):
        x = 3 * torch.randn(50, 5) + 1
        results = [values_and_gradients(norm.train(training), x) for norm in (ours, theirs)]
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("rows", [1, 80])
def test_padding_does_not_reach_a_masked_norm(rows):
    torch.manual_seed(0)
    x, mask = torch.randn(rows, 4), torch.arange(rows + 20) < rows
    plain, masked = BatchNorm(4), BatchNorm(4)
    expected, found = plain(x), masked(torch.cat([x, torch.full((20, 4), 1e30)]), mask)[:rows]
    for out in (expected, found):
        out.sin().sum().backward()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(masked.state_dict(), plain.state_dict())
    torch.testing.assert_close(masked.weight.grad, plain.weight.grad)


@both_backends
def test_one_row_is_normalised_by_the_running_statistics(backend):
    norm = BatchNorm(1)
    norm.backend = backend
    assert norm(torch.tensor([[3.0]])).item() == pytest.approx(3 / math.sqrt(1 + 1e-5))
    assert (norm.running_mean.item(), norm.running_var.item()) == (0, 1)


@pytest.mark.parametrize(("dst", "cause"), [([4], "outside 0..3"), ([2], "joins two graphs")])
def test_a_graph_refuses_stray_edges(dst, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_edges([0], dst, [2, 2])


def test_a_graph_refuses_a_field_of_the_wrong_length():
    with pytest.raises(InputError, match="edge field 'x' has 2 rows, not 1"):
        Graph.from_edges([0], [1], 2, edge={"x": torch.ones(2)})


@pytest.mark.parametrize("short", ["bias", "running_mean", "running_var"])
@pytest.mark.parametrize("operation", ["batch_norm", "convolve", "gated_update"])
def test_a_norm_of_another_width_is_refused_before_any_kernel_writes(operation, short):
    g, x, ones = Graph.from_edges([0, 1], [1, 0], 2), torch.randn(2, 4), torch.ones(4)
    state = NormState(*torch.ones(4, 4), True)._replace(**{short: torch.ones(2)})
    tail = ops.TailArguments(state, None, "relu", None)
    calls = {
        "batch_norm": lambda: ops.batch_norm(x, state),
        "convolve": lambda: ops.convolve(g, x, ones[:2], ones[:2], torch.eye(4), ones, tail),
        "gated_update": lambda: ops.gated_update(g, x.repeat(1, 4), x, torch.eye(4), tail),
    }
    with pytest.raises(ValueError, match="each of 4 columns"):
        calls[operation]()
