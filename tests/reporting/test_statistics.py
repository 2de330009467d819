import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gnnkit.reporting.statistics import deviation, holm, margin, mean, welch
from gnnkit.reporting.t_distribution import both_tails, critical_value

samples = st.builds(
    lambda seed, n, centre, spread: np.random.default_rng(seed).normal(centre, spread, n).tolist(),
    st.integers(0, 1000),
    st.integers(2, 40),
    st.sampled_from([-3, 0, 0.2, 0.21, 85]),
    st.sampled_from([1e-3, 0.05, 4]),
)


@pytest.mark.parametrize("freedom", [1, 1.01, 2, 2.7, 3, 5.99, 9, 30, 198.5, 2000])
def test_the_t_distribution_agrees_with_scipy(freedom):
    points = [0, *np.geomspace(1e-4, 1e12, 80), *np.linspace(-5, 5, 101), np.inf]
    expected = 2 * stats.t.sf(np.abs(points), freedom)
    assert [both_tails(float(t), freedom) for t in points] == pytest.approx(expected, rel=1e-9, abs=1e-300)
    for level in (0.05, 0.001):
        assert critical_value(level, freedom) == pytest.approx(stats.t.isf(level / 2, freedom), rel=1e-9)


@given(samples)
def test_mean_deviation_and_interval_agree_with_numpy_and_scipy(scores):
    low, high = stats.ttest_1samp(scores, 0).confidence_interval(0.95)
    assert mean(scores) == pytest.approx(np.mean(scores))
    assert margin(scores) == pytest.approx((high - low) / 2)
    for ddof in (0, 1):
        assert deviation(scores, ddof) == pytest.approx(np.std(scores, ddof=ddof))


@given(samples, samples)
def test_welch_agrees_with_scipy(first, second):
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert welch(first, second) == pytest.approx(expected, rel=1e-6, abs=1e-300)


def test_one_score_has_no_spread_and_allows_no_test():
    assert [deviation([1.0]), deviation([1.0], 0), margin([1.0]), welch([1.0], [1.0, 2.0])] == [None] * 4


def test_scores_without_spread():
    assert deviation([0.1] * 3) == 0
    assert welch([0.1] * 3, [0.1] * 7) == 1
    assert welch([0.1] * 3, [0.2] * 3) == 0
    assert welch([5.0] * 3, [1.0, 2.0, 4.0]) == pytest.approx(stats.ttest_1samp([1, 2, 4], 5).pvalue)


def test_holm_by_hand():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.999))
def test_holm_rejects_what_the_step_down_procedure_rejects(p_values, level):
    remaining = sorted(p_values)
    while remaining and remaining[0] * len(remaining) <= level:
        remaining.pop(0)
    adjusted = holm(p_values)
    assert sorted(p for p, each in zip(p_values, adjusted, strict=True) if each > level) == remaining
    assert all(each <= 1 for each in adjusted)


@given(samples, samples, st.sampled_from([1e-200, 1e200]))
def test_a_unit_changes_no_p_value(first, second, unit):
    scaled = ([unit * score for score in each] for each in (first, second))
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert welch(*scaled) == pytest.approx(expected, rel=1e-6, abs=1e-300)
