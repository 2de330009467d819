"""Each fused kernel against the reference, in values and gradients."""

import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops.cpu import products
from gnnkit.ops.cpu.launch import Kernel, even_bounds
from gnnkit.ops.cpu.messages import FUSED
from gnnkit.ops.reference import NormState
from tests.graphs import values_and_gradients
from tests.ops.comparing import assert_backends_agree, batch, random_values, seeds, widths


@given(seeds, widths, st.sampled_from(["sum", "mean", "max", "min"]))
def test_propagate(seed, width, reduce):
    g = batch(seed)
    assert_backends_agree(g, lambda g, h: ops.propagate(g, h, reduce=reduce), torch.randn(g.num_nodes, width))


@given(seeds, widths, st.sampled_from([1, 2, 8]))
def test_propagate_with_weights_and_scales(threads, seed, width, heads):
    g = batch(seed)
    src_scale, dst_scale = torch.rand(2, g.num_nodes)
    assert_backends_agree(
        g,
        lambda g, h, w: ops.propagate(g, h, weight=w, src_scale=src_scale, dst_scale=dst_scale),
        torch.randn(g.num_nodes, width * heads),
        torch.randn(g.num_edges, heads),
    )


def test_propagate_with_learned_scales():
    g = batch(0)
    assert_backends_agree(
        g,
        lambda g, h, a, b: ops.propagate(g, h, src_scale=a, dst_scale=b),
        torch.randn(g.num_nodes, 5),
        *torch.rand(2, g.num_nodes),
    )


@given(seeds, widths, st.lists(st.sampled_from(FUSED), min_size=1, unique=True), st.booleans())
def test_aggregate_with_an_edge_table(threads, seed, width, reductions, ties):
    g = batch(seed)
    rows = torch.randint(4, (g.num_edges,))
    assert_backends_agree(
        g,
        lambda g, a, b, e: ops.aggregate(g, a, reductions, at_dst=b, at_edge=e, edge_rows=rows),
        *(random_values(count, width, ties) for count in (g.num_nodes, g.num_nodes, 4)),
        tolerance=5e-4,
    )


@given(seeds, widths, st.booleans(), st.booleans())
def test_aggregate_with_a_row_for_each_edge(seed, width, ties, from_nodes):
    g = batch(seed)
    assert_backends_agree(
        g,
        lambda g, a, e: ops.aggregate(g, a, FUSED, at_edge=e),
        random_values(g.num_nodes, width, ties) if from_nodes else None,
        random_values(g.num_edges, width, ties),
        tolerance=5e-4,
    )


@given(seeds, st.sampled_from([1, 3, 19]), st.sampled_from([1, 8, 17]), st.sampled_from([1, 30]))
def test_attend(threads, seed, width, heads, spread):
    g = batch(seed)
    scores = torch.randn(2, g.num_nodes, heads) * spread
    assert_backends_agree(g, ops.attend, torch.randn(g.num_nodes, width * heads), *scores)


@given(seeds, widths, st.sampled_from(["relu", "elu", "none"]))
def test_unit_rows(threads, seed, width, activation):
    torch.manual_seed(seed)
    x = torch.randn(30, width) * torch.logspace(-1, 3, 30)[:, None]
    x[3] = 0
    fused, plain = (
        values_and_gradients(lambda x, b=backend: ops.unit_rows(x, activation, backend=b), x)
        for backend in ("auto", "torch")
    )
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=1e-3)


@given(seeds, widths, st.booleans())
def test_the_maximum_alone(threads, seed, width, ties):
    g = batch(seed)
    assert_backends_agree(
        g, lambda g, h: ops.propagate(g, h, reduce="max"), random_values(g.num_nodes, width, ties)
    )


@given(seeds, widths)
def test_sum_with_own(threads, seed, width):
    g = batch(seed)
    h = torch.randn(g.num_nodes, width)
    assert_backends_agree(g, ops.sum_with_own, h, torch.randn(()), tolerance=1e-3)
    assert_backends_agree(g, lambda g, h: ops.sum_with_own(g, h, 1.5), h)


def test_a_hub_of_thousands():
    torch.manual_seed(0)
    g = Graph.from_edges(range(1, 3000), [0] * 2999, 3000)
    assert_backends_agree(g, lambda g, h: ops.aggregate(g, h, FUSED), torch.randn(3000, 20), tolerance=1e-3)


def test_a_graph_without_edges_gives_zeros():
    g = Graph.from_edges([], [], 3)
    out, gradient = values_and_gradients(lambda h: ops.aggregate(g, h, FUSED), torch.ones(3, 5))
    assert not out.any() and not gradient.any()


@pytest.mark.parametrize("reduction", FUSED)
def test_a_nan_message_shows(reduction):
    g = Graph.from_edges([0, 1, 2], [3, 3, 3], 4)
    h = torch.tensor([[1.0], [torch.nan], [2.0], [0.0]])
    assert ops.aggregate(g, h, [reduction])[3].isnan().all()


@given(seeds, widths, st.sampled_from(["sum", "mean"]))
def test_pool(seed, width, reduce):
    g = batch(seed)
    assert_backends_agree(g, lambda g, h: ops.pool(g, h, reduce), torch.randn(g.num_nodes, width))


def assert_towers_agree(g, towers, f, out, reductions, edges, ties):
    def scalers(degree):
        return torch.stack([degree * 0 + 1, degree.log1p(), 1 / (1 + degree)], 1)

    def update(g, x, at_src, at_edge, *weights):
        weights = ops.TowerWeights(*weights)
        return ops.tower_update(g, x, at_src, reductions, weights, scalers, at_edge=at_edge, edge_rows=rows)

    rows = torch.randint(4, (g.num_edges,)) if edges == "table" else None
    edge_count = {"table": 4, "each": g.num_edges, "none": None}[edges]
    shapes = (towers, f, f), (towers, f, out), (towers, 3, len(reductions), f, out), (towers * out,)
    assert_backends_agree(
        g,
        update,
        torch.randn(g.num_nodes, towers * f),
        random_values(g.num_nodes, towers * f, ties),
        edge_count and random_values(edge_count, towers * f, ties),
        *(torch.randn(shape) / f for shape in shapes),
        tolerance=2e-3,
    )


some_reductions = st.lists(st.sampled_from(FUSED), min_size=1, unique=True)


@given(seeds, st.integers(1, 5), st.integers(1, 35), st.integers(1, 35), some_reductions, st.booleans())
def test_towers(threads, seed, towers, f, out, reductions, ties):
    assert_towers_agree(batch(seed), towers, f, out, reductions, "table", ties)


@pytest.mark.parametrize("edges", ["each", "none"])
def test_towers_with_other_edge_terms(edges):
    assert_towers_agree(batch(0), 2, 18, 5, FUSED, edges, ties=True)


def test_towers_over_many_tiles(threads):
    assert_towers_agree(batch(0, graphs=400, largest=6), 5, 14, 12, FUSED[:4], "table", ties=False)


def assert_norms_agree(rows, width, activation, *, training, scaled, residual, normed=True, mean=0.0):
    row_scale = torch.rand(rows) + 0.5 if scaled else None
    inputs = torch.randn(rows, width) + mean, torch.randn(width), torch.randn(width), torch.randn(rows, width)
    results = []
    for backend, dtype in (("auto", torch.float32), ("torch", torch.float64)):
        running = torch.full((width,), 0.5, dtype=dtype), torch.full((width,), 2.0, dtype=dtype)

        def tail(x, weight, bias, skip, backend=backend, running=running):
            state = NormState(weight, bias, *running, training) if normed else None
            skip = skip if residual else None
            return ops.batch_norm(
                x, state, row_scale=row_scale, activation=activation, residual=skip, backend=backend
            )

        results.append([*values_and_gradients(tail, *(each.to(dtype) for each in inputs)), *running])
    torch.testing.assert_close(*results, rtol=2e-3, atol=2e-3, check_dtype=False)


activations = st.sampled_from(["relu", "leaky-relu", "elu", "gelu", "none"])


@given(seeds, st.sampled_from([1, 5, 32, 33, 200]), widths, activations, st.booleans())
def test_the_whole_tail(threads, seed, rows, width, activation, training):
    torch.manual_seed(seed)
    assert_norms_agree(rows, width, activation, training=training, scaled=True, residual=True)


@given(seeds, widths, activations, st.booleans(), st.booleans(), st.booleans())
def test_parts_of_the_tail(seed, width, activation, scaled, residual, normed):
    torch.manual_seed(seed)
    assert_norms_agree(40, width, activation, training=True, scaled=scaled, residual=residual, normed=normed)


def test_batch_norm_does_not_cancel_on_a_large_mean():
    torch.manual_seed(0)
    assert_norms_agree(500, 3, "none", training=True, scaled=False, residual=False, mean=300.0)


def test_kernels_leave_the_thread_count_alone(threads):
    g = batch(0)
    scale, weight = torch.ones(g.num_nodes), torch.ones(g.num_edges)
    ops.propagate(g, torch.ones(g.num_nodes, 2), weight=weight, src_scale=scale, dst_scale=scale)
    assert torch.get_num_threads() == threads


def test_wrong_shapes_stop_before_a_kernel():
    g = batch(0)
    h = torch.ones(g.num_nodes, 4)
    with pytest.raises(ValueError, match="a row for each"):
        ops.propagate(g, h[1:])
    with pytest.raises(ValueError, match="one width"):
        ops.aggregate(g, h, ["max"], at_dst=h[:, :2])
    with pytest.raises(IndexError, match="from 0 to 1"):
        ops.aggregate(g, h, ["max"], at_edge=h[:2], edge_rows=torch.full((g.num_edges,), 2))


def test_shapes_that_a_kernel_would_misread_are_refused():
    g = batch(0)
    by_head = torch.ones(g.num_nodes, 2, 4)
    with pytest.raises(ValueError, match=r"three \[nodes, d\]"):
        ops.gated_mean(g, by_head, by_head, by_head, torch.ones(g.num_edges, 2, 4))
    x = torch.ones(5, 4)
    for name in ("row_scale", "mask"):
        with pytest.raises(ValueError, match=f"{name} .*one value for each"):
            ops.batch_norm(x, None, **{name: x})


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    @Kernel
    def double(bounds, values):
        values[0] *= 2

    values = torch.ones(1)
    double(even_bounds(1)[[0, -1]], values)
    assert values.item() == 2


def test_a_changed_helper_is_not_served_from_the_cache(tmp_path):
    head = "from gnnkit.core.compiling import compiled\n"
    (tmp_path / "kernel.py").write_text(
        f"{head}from inner import value\n@compiled()\ndef run():\n    return value()\nprint(run())"
    )
    for value in ("1", "22"):
        (tmp_path / "inner.py").write_text(f"{head}@compiled()\ndef value():\n    return {value}")
        printed = subprocess.check_output([sys.executable, str(tmp_path / "kernel.py")], text=True)
        assert printed.strip() == value


@pytest.mark.parametrize(
    "operation",
    [
        lambda g, h: ops.propagate(g, h),
        lambda g, h: ops.pool(g, h),
        lambda g, h: ops.aggregate(g, h, FUSED),
        lambda g, h: ops.batch_norm(h, None, activation="relu"),
        lambda g, h: products._Linear.apply(h, torch.ones(3, 4), None, False),
    ],
)
def test_a_second_derivative_is_refused_rather_than_lost(operation):
    g = batch(0)
    h = torch.randn(g.num_nodes, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="--backend torch"):
        torch.autograd.grad(operation(g, h).sum(), h, create_graph=True)
