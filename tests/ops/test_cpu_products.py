"""The CPU's matrix products against torch's, in values and gradients."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.ops.cpu import large, products
from gnnkit.ops.cpu.simd.lanes import BEATS_THE_BLAS
from gnnkit.ops.reference import NormState
from tests.graphs import values_and_gradients
from tests.ops.comparing import assert_backends_agree, batch, random_values, seeds, widths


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


@given(seeds, st.sampled_from([2, 50]), widths, st.booleans(), st.sampled_from(["h", "other", None]))
def test_convolve(threads, monkeypatch, seed, graphs, d_in, training, skipped):
    monkeypatch.setattr(products, "_LEAST_WORK", 1)
    g, d_out = batch(seed, graphs=graphs), d_in if skipped == "h" else 18
    *scales, row_scale = torch.rand(3, g.num_nodes) + 0.5
    row_scale, activation = (row_scale, "elu") if skipped else (None, "none")
    h, other = torch.randn(g.num_nodes, d_in), torch.randn(g.num_nodes, d_out)
    inputs, results = (h, torch.randn(d_out, d_in) / d_in**0.5, *torch.randn(3, d_out), other), []
    for dtype in (torch.float32, torch.float64):
        running = torch.full((d_out,), 0.5, dtype=dtype), torch.full((d_out,), 2.0, dtype=dtype)

        def run(h, weight, bias, gain, shift, other, running=running):
            state, residual = (
                NormState(gain, shift, *running, training),
                {"h": h, "other": other}.get(skipped),
            )
            out = ops.convolve(
                g, h, *scales, weight, bias, ops.TailArguments(state, row_scale, activation, residual)
            )
            assert ("Convolve" in out.grad_fn.name()) == (BEATS_THE_BLAS and h.dtype == torch.float32)
            return out

        results.append([*values_and_gradients(run, *(each.to(dtype) for each in inputs)), *running])
    torch.testing.assert_close(*results, rtol=5e-3, atol=5e-3, check_dtype=False)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("d_in", "d_out"), [(145, 146), (18, 1), (1, 17), (600, 33), (33, 600)])
def test_linear_with_a_column_or_two_left_over(d_in, d_out, relu):
    torch.manual_seed(0)
    inputs = random_values(250, d_in, ties=True), random_values(d_out, d_in, ties=True), torch.randn(d_out)
    fused = values_and_gradients(lambda *args: products._Linear.apply(*args, relu), *inputs)
    plain = values_and_gradients(lambda *args: ops.linear(*args, relu=relu, backend="torch"), *inputs)
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=2e-4)


@given(seeds, widths, st.integers(0, 300))
def test_lookup(seed, width, count):
    torch.manual_seed(seed)
    table, rows = torch.randn(5, width), torch.randint(5, (count, 2))[:, 1]
    fused, plain = (
        values_and_gradients(f, table, rows) for f in (ops.lookup, lambda table, rows: table[rows])
    )
    torch.testing.assert_close(fused, plain, rtol=1e-4, atol=1e-4)
    for outside in (-1, 5):
        with pytest.raises((IndexError, RuntimeError)):
            ops.lookup(table, torch.tensor([outside]))


def test_a_long_product_keeps_its_precision_and_shows_a_nan():
    torch.manual_seed(0)
    x, weight = torch.rand(200_000, 9), torch.rand(7, 9, requires_grad=True)
    # The kernel itself: without AVX-512, `ops.linear` would show the rounding of torch's BLAS.
    products._Linear.apply(x, weight, None, False).sum().backward()
    torch.testing.assert_close(weight.grad[0].double(), x.double().sum(0), rtol=1e-5, atol=0)
    x[5, 2] = torch.nan
    for out in (products._Linear.apply(x, weight, None, True), ops.linear(x, weight, relu=True)):
        assert out.isnan().any(1).nonzero().tolist() == [[5]]


def test_a_product_that_does_not_fit_is_refused():
    x = torch.ones(5000, 64)
    for weight, bias in ((torch.ones(64, 63), None), (torch.ones(64, 64), torch.ones(63))):
        with pytest.raises(RuntimeError):
            ops.linear(x, weight, bias)


def test_products_on_a_processor_with_narrow_registers(tmp_path):
    script = """if True:
        import torch
        from gnnkit.ops.cpu import products
        from gnnkit.ops.cpu.simd import tiles
        assert not tiles.HAS_WIDE_REGISTERS
        torch.manual_seed(0)
        for d_out in (5, 32, 70):
            x, weight = inputs = [torch.randn(rows, 37, requires_grad=True) for rows in (131, d_out)]
            ours, plain = products._Linear.apply(x, weight, None, False), x @ weight.T
            grad = torch.randn(131, d_out)
            torch.testing.assert_close(ours, plain)
            gradients = [torch.autograd.grad(each, inputs, grad) for each in (ours, plain)]
            torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    """
    narrow = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | narrow, check=True)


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
