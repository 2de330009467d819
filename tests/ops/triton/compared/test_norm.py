"""The tail of a layer against the reference, in values, gradients and running statistics."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gnnkit import ops
from gnnkit.ops.reference import ACTIVATIONS, NormState
from tests.ops.triton.cases import moved
from tests.ops.triton.compared.agreement import (
    DEVICE,
    SIDES,
    assert_close,
    results,
    seeds,
    some_examples,
    widths,
)


def assert_tails_agree(x, activation, *, mask=None, training=True, scale="fixed", residual=True, normed=True):
    rows, width = x.shape
    inputs = x, torch.randn(width), torch.randn(width), torch.randn(rows, width), torch.rand(rows) + 0.5
    before, found = (torch.randn(width), torch.rand(width) + 0.5), []
    for backend, device, dtype in SIDES:
        running = [each.to(device, dtype, copy=True) for each in before]

        def tail(x, weight, bias, skip, row_scale, backend=backend, running=running):
            return ops.batch_norm(
                x,
                NormState(weight, bias, *running, training) if normed else None,
                mask=moved(mask, x.device),
                row_scale={"fixed": row_scale.detach(), "learned": row_scale, None: None}[scale],
                activation=activation,
                residual=skip if residual else None,
                backend=backend,
            )

        found.append([*results(tail, [moved(each.detach(), device, dtype) for each in inputs]), *running])
    assert_close(*found, tolerance=5e-4)


@some_examples
@pytest.mark.parametrize("activation", ACTIVATIONS)
@given(seeds, st.sampled_from([5, 128, 150]), widths, st.booleans())
def test_the_whole_tail(activation, seed, rows, width, masked):
    torch.manual_seed(seed)
    assert_tails_agree(torch.randn(rows, width), activation, mask=torch.rand(rows) < 0.7 if masked else None)


@pytest.mark.parametrize("scale", ["fixed", "learned", None])
@pytest.mark.parametrize("norm", ["batch", "running", None])
def test_parts_of_the_tail(norm, scale):
    torch.manual_seed(0)
    options = {"training": norm == "batch", "normed": norm is not None, "residual": scale == "learned"}
    assert_tails_agree(torch.randn(4, 9).T, "elu", mask=torch.arange(9) < 6, scale=scale, **options)


@pytest.mark.parametrize(("rows", "real"), [(0, None), (1, None), (2, None), (4, 0), (4, 1), (300, 2)])
def test_fewer_than_two_rows_take_the_running_statistics(rows, real):
    torch.manual_seed(0)
    assert_tails_agree(torch.randn(rows, 3), "relu", mask=None if real is None else torch.arange(rows) < real)


def test_more_blocks_than_a_tile_holds():
    torch.manual_seed(0)
    rows = 128 * 128 + 200
    assert_tails_agree(torch.randn(rows, 1) + torch.linspace(0, 9, rows)[:, None], "none", scale=None)


def test_a_large_mean_does_not_cancel():
    torch.manual_seed(0)
    assert_tails_agree(torch.randn(300, 3) + 100, "none", scale=None)


def test_infinite_padding_leaves_what_torch_gives_for_the_real_rows_alone():
    torch.manual_seed(0)
    x, weight, bias = torch.randn(7, 3, device=DEVICE), *torch.randn(2, 3, device=DEVICE)
    ours, theirs = torch.ones(2, 2, 3, device=DEVICE)

    def padded(x, weight, bias):
        longer, mask = functional.pad(x, (0, 0, 0, 5), value=torch.inf), torch.arange(12, device=DEVICE) < 7
        return ops.batch_norm(longer, NormState(weight, bias, *ours, True), mask=mask)[:7]

    def plain(x, weight, bias):
        return functional.batch_norm(x, *theirs.detach(), weight, bias, training=True)

    assert_close(*(results(each, [x.clone(), weight.clone(), bias.clone()]) for each in (padded, plain)))
    assert_close(ours, theirs)


def test_strided_statistics_move_and_short_ones_are_refused():
    x, ones = torch.arange(6.0, device=DEVICE).reshape(3, 2), torch.ones(2, device=DEVICE)
    packed, strided = torch.ones(2, 2, device=DEVICE), torch.ones(2, 2, device=DEVICE).T
    for running in (packed, strided):
        ops.batch_norm(x, NormState(ones, ones, *running, True), mask=torch.ones_like(x[:, 0]).bool())
        assert_close(running, torch.tensor([[1.1, 1.2], [1.3, 1.3]]))
    with pytest.raises(ValueError, match="each of 2 columns"):
        ops.batch_norm(x, NormState(ones, ones[:1], *packed, True))
