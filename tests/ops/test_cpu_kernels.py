"""Each fused kernel against the reference, in values and gradients."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops.cpu import large, products
from gnnkit.ops.cpu.launch import Kernel, even_bounds
from gnnkit.ops.cpu.messages import FUSED
from gnnkit.ops.reference import NormState
from tests.graphs import awkward_batch, on_backend, values_and_gradients

seeds = st.integers(0, 2**31)
widths = st.sampled_from([1, 3, 14, 16, 17, 33, 48, 70, 145])


@pytest.fixture(params=[1, 3], ids=["one thread", "three threads"])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def assert_backends_agree(g, function, *inputs, tolerance=1e-4):
    fused, plain = (
        values_and_gradients(lambda *args, b=backend: function(on_backend(g, b), *args), *inputs)
        for backend in ("auto", "torch")
    )
    torch.testing.assert_close(fused, plain, rtol=tolerance, atol=tolerance)


def batch(seed, **options):
    torch.manual_seed(seed)
    return awkward_batch(seed, **options)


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


def random_values(rows, width, ties):
    return torch.randint(-1, 2, (rows, width)).float() if ties else torch.randn(rows, width)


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


@given(seeds, widths, st.sampled_from([1, 3]))
def test_gated_mean(threads, seed, width, spread):
    g = batch(seed)
    inputs = *torch.randn(3, g.num_nodes, width) * spread, torch.randn(g.num_edges, width)
    assert_backends_agree(g, lambda g, *terms: torch.cat(ops.gated_mean(g, *terms)), *inputs)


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
            tail = activation and ops.EdgeTail(state, row_scale, activation, e if width == d_edge else other)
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
        torch.cat(ops.gated_update(g, *inputs, ops.EdgeTail(state, None, "relu", inputs[1]))).square().sum()
    )
    first, second = (torch.autograd.grad(loss, inputs, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@given(seeds, widths, widths, st.booleans(), st.sampled_from([4, 60]))
def test_map_ends(threads, seed, d_in, d_out, relu, graphs):
    g = batch(seed, graphs=graphs)
    # Whole numbers make every sum exact, so that no ReLU turns on a rounding.
    shapes = (g.num_nodes, d_in), (g.num_nodes, d_in), (d_out, d_in), (1, d_out)
    *inputs, bias = (random_values(*shape, ties=True) for shape in shapes)
    assert_backends_agree(
        g, lambda g, *args: ops.map_ends(g, *args, relu=relu), *inputs, bias[0], tolerance=1e-3
    )


@given(
    seeds,
    st.integers(1, 400),
    st.integers(1, 200),
    st.integers(1, 200),
    st.sampled_from(["none", "row", "relu", "matrix"]),
)
def test_linear(threads, seed, rows, d_in, d_out, start):
    torch.manual_seed(seed)
    x, weight = random_values(rows, d_in, ties=True), random_values(d_in, d_out, ties=True).T
    bias = {"none": None, "matrix": torch.randn(rows, d_out)}.get(start, torch.randn(d_out))
    fused = values_and_gradients(
        lambda *args: products._Linear.apply(*args, start == "relu"), x, weight, bias
    )
    plain = values_and_gradients(
        lambda *args: ops.linear(*args, relu=start == "relu", backend="torch"), x, weight, bias
    )
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=2e-4)


def test_a_long_product_keeps_its_precision_and_shows_a_nan():
    torch.manual_seed(0)
    x, weight = torch.rand(200_000, 9), torch.rand(7, 9, requires_grad=True)
    ops.linear(x, weight).sum().backward()
    torch.testing.assert_close(weight.grad[0].double(), x.double().sum(0), rtol=1e-5, atol=0)
    x[5, 2] = torch.nan
    assert ops.linear(x, weight, relu=True).isnan().any(1).nonzero().tolist() == [[5]]


def test_a_product_that_does_not_fit_is_refused():
    x = torch.ones(5000, 64)
    for weight, bias in ((torch.ones(64, 63), None), (torch.ones(64, 64), torch.ones(63))):
        with pytest.raises(RuntimeError):
            ops.linear(x, weight, bias)


def test_products_on_a_processor_with_narrow_registers(tmp_path):
    script = """if True:
        import torch
        from gnnkit.ops.cpu import products, tiles
        assert not tiles.HAS_WIDE_REGISTERS
        torch.manual_seed(0)
        for d_out in (5, 32, 70):
            x, weight = torch.randn(131, 37), torch.randn(d_out, 37)
            torch.testing.assert_close(products._Linear.apply(x, weight, None, False), x @ weight.T)
    """
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | narrow, check=True)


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


def test_large_room_is_used_again_but_never_while_a_view_lives(monkeypatch):
    monkeypatch.setattr(large, "keeps_freed_memory", lambda: True)
    monkeypatch.setattr(large, "_LEAST_BYTES", 1)
    monkeypatch.setattr(large, "_spare", [])
    first = large.new_matrix(100, 8).fill_(1)
    address, view = first.data_ptr(), first.detach()[50:].numpy()
    del first
    second = large.new_matrix(100, 8).fill_(2)
    assert second.data_ptr() != address and (view == 1).all()
    del view
    assert large.new_matrix(90, 8).data_ptr() == address
    assert large.new_matrix(130, 8).fill_(3).sum() == 3120
    assert [len(room) for room in large._spare] == [5200]


def test_gates_are_precise_from_shut_to_open():
    scores = torch.linspace(-120, 120, 4801)[None]
    g, ones = Graph.from_edges([0], [0], 1), torch.ones_like(scores)
    exact = scores.double().sigmoid()
    fused, _ = ops.gated_mean(g, ones, 0 * ones, 0 * ones, scores)
    torch.testing.assert_close(fused.double(), exact / (exact + 1e-6), rtol=1e-6, atol=1e-30)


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
