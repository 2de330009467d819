import numpy as np
import pytest
import torch
from scipy import stats

from gnnkit import ops
from gnnkit.training.engines.dry_run import WithoutDropout


def kept(seed, rate, shape=(1024, 256)):
    torch.manual_seed(seed)
    return (ops.dropout(torch.ones(shape), rate) != 0).numpy()


def assert_binomial(counts, trials, chance):
    """A chi-square test, from both sides: counts that are too even are no more random than lopsided ones."""
    spread = ((counts - trials * chance) ** 2).sum() / (trials * chance * (1 - chance))
    assert 1e-4 < stats.chi2.cdf(spread, counts.size) < 1 - 1e-4


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.84])
def test_each_row_and_each_column_loses_its_share(rate):
    mask = kept(0, rate)
    assert stats.binomtest(int(mask.sum()), mask.size, 1 - rate).pvalue > 1e-4
    assert_binomial(mask.sum(0), 1024, 1 - rate)
    assert_binomial(mask.sum(1), 256, 1 - rate)


def test_runs_of_eight_take_every_pattern_equally_often():
    counts = np.bincount(np.packbits(kept(1, 0.5).reshape(-1)), minlength=256)
    assert 1e-4 < stats.chisquare(counts).pvalue < 1 - 1e-4


def test_no_mask_follows_itself_or_another_at_any_shift():
    first, second = (2.0 * kept(seed, 0.5).reshape(-1) - 1 for seed in (2, 3))
    own, other = (np.fft.irfft(np.fft.rfft(first) * np.fft.rfft(each).conj()) for each in (first, second))
    # The largest of half a million normal values lies near 4.7 deviations.
    assert max(np.abs(own[1:]).max(), np.abs(other).max()) < 6 * np.sqrt(first.size)


def test_the_seed_decides_the_mask_and_the_threads_do_not(threads):
    found = kept(4, 0.3, (33, 7))
    torch.set_num_threads(1)
    expected = kept(4, 0.3, (33, 7))
    assert (found == expected).all()
    assert ((ops.dropout(torch.ones(33, 7), 0.3) != 0).numpy() != expected).any()


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("rate", [0.0, 0.3, 1.0])
def test_values_and_gradients_are_those_of_one_mask(backend, rate):
    x, residual = (torch.randn(5, 37).T.requires_grad_() for _ in range(2))
    torch.manual_seed(0)
    mask = ops.dropout(torch.ones_like(x), rate, backend=backend)
    assert mask.unique().tolist() == pytest.approx({0.0: [1], 0.3: [0, 1 / 0.7], 1.0: [0]}[rate])
    torch.manual_seed(0)
    out, by_out = ops.dropout(x, rate, residual, backend=backend), torch.randn(37, 5)
    out.backward(by_out)
    torch.testing.assert_close([out, x.grad, residual.grad], [residual + x * mask, by_out * mask, by_out])


def test_a_rehearsal_leaves_it_out():
    with WithoutDropout():
        assert ops.dropout(torch.ones(9, 9), 0.5, torch.ones(9, 9)).eq(2).all()


def test_a_rate_above_one_is_refused():
    with pytest.raises(ValueError, match="from 0 to 1"):
        ops.dropout(torch.ones(2), 20)
