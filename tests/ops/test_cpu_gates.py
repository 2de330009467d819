"""GatedGCN's kernels against the reference, in values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops.reference import NormState
from tests.graphs import on_backend, values_and_gradients
from tests.ops.comparing import assert_backends_agree, batch, seeds, widths


@given(seeds, widths, st.sampled_from([1, 3]))
def test_gated_mean(threads, seed, width, spread):
    g = batch(seed)
    inputs = *torch.randn(3, g.num_nodes, width) * spread, torch.randn(g.num_edges, width)
    assert_backends_agree(g, lambda g, *terms: torch.cat(ops.gated_mean(g, *terms)), *inputs)


@pytest.fixture(params=[1 << 21, 0], ids=["scores kept", "scores worked out again"], autouse=True)
def _most_kept(request, monkeypatch):
    monkeypatch.setattr("gnnkit.ops.cpu.gates._MOST_KEPT_SCORES", request.param)


def assert_updates_agree(
    g, width, d_edge, activation, *, training=True, scaled=False, normed=True, read="both"
):
    """Against the separate operations in float64. Without an activation there is no tail."""
    row_scale = torch.rand(g.num_edges) + 0.5 if scaled else None
    terms, e = torch.randn(g.num_nodes, 4 * width), torch.randn(g.num_edges, d_edge)
    inputs = terms, e, torch.randn(width, d_edge) / d_edge**0.5, *torch.randn(2, width)
    inputs += (torch.randn(g.num_edges, width),)
    results = []
    for backend, dtype in (("auto", torch.float32), ("torch", torch.float64)):
        running = torch.full((width,), 0.5, dtype=dtype), torch.full((width,), 2.0, dtype=dtype)

        def update(terms, e, weight, gain, bias, other, backend=backend, running=running):
            state = NormState(gain, bias, *running, training) if normed else None
            tail = activation and ops.TailArguments(
                state, row_scale, activation, e if width == d_edge else other
            )
            h, e = ops.gated_update(on_backend(g, backend), terms, e, weight, tail)
            return {"both": torch.cat([h, e]), "nodes": h, "edges": e}[read]

        results.append([*values_and_gradients(update, *(each.to(dtype) for each in inputs)), *running])
    torch.testing.assert_close(*results, rtol=2e-3, atol=2e-3, check_dtype=False)


@given(seeds, widths, st.sampled_from([None, "relu", "none"]), st.booleans(), st.booleans())
def test_gated_update(threads, seed, width, activation, training, normed):
    assert_updates_agree(batch(seed), width, width, activation, training=training, normed=normed)


@pytest.mark.parametrize("read", ["both", "nodes", "edges"])
@pytest.mark.parametrize("d_edge", [3, 20, 37])
def test_gated_update_of_other_widths_and_with_one_result_unread(read, d_edge):
    assert_updates_agree(batch(1), 20, d_edge, "relu", read=read)


@pytest.mark.parametrize("activation", ["elu", "gelu"])
def test_gated_update_with_size_norm_and_smooth_activations(activation):
    assert_updates_agree(batch(2), 20, 20, activation, scaled=True)


def test_gated_update_over_many_blocks_and_at_a_hub(threads):
    assert_updates_agree(batch(0, graphs=150), 70, 70, "none")
    assert_updates_agree(Graph.from_edges(range(1, 400), [7] * 399, 400), 19, 19, "none")


@pytest.mark.parametrize("edges", [0, 1])
def test_gated_update_of_too_few_edges_for_a_variance(edges):
    torch.manual_seed(0)
    assert_updates_agree(Graph.from_edges([0] * edges, [1] * edges, [0, 2, 0]), 5, 5, "relu")


def test_a_second_backward_finds_the_gated_update_unchanged():
    g = batch(0)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in ((g.num_nodes, 20), (g.num_edges, 5), (5, 5))
    ]
    state = NormState(torch.ones(5), torch.zeros(5), torch.zeros(5), torch.ones(5), True)
    loss = (
        torch.cat(ops.gated_update(g, *inputs, ops.TailArguments(state, None, "relu", inputs[1])))
        .square()
        .sum()
    )
    first, second = (torch.autograd.grad(loss, inputs, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_gates_are_precise_from_shut_to_open():
    scores = torch.linspace(-120, 120, 4801)[None]
    g, ones = Graph.from_edges([0], [0], 1), torch.ones_like(scores)
    exact = scores.double().sigmoid()
    fused, _ = ops.gated_mean(g, ones, 0 * ones, 0 * ones, scores)
    torch.testing.assert_close(fused.double(), exact / (exact + 1e-6), rtol=1e-6, atol=1e-30)


def test_a_tail_that_the_kernel_would_misread_is_refused():
    g = batch(0)
    terms, e = torch.ones(g.num_nodes, 16), torch.ones(g.num_edges, 4)
    narrow = NormState(*torch.ones(4, 3), True)
    for state, row_scale, residual in ((narrow, None, None), (None, e, None), (None, None, e[:, :3])):
        with pytest.raises(ValueError, match=r"expected|cannot add|one value for each"):
            ops.gated_update(
                g, terms, e, torch.ones(4, 4), ops.TailArguments(state, row_scale, "relu", residual)
            )
