from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import ParameterGrid

from gnnkit.experiment.search import best_on_validation, grid_points


@given(st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(), min_size=1, max_size=3)))
def test_the_points_are_scikit_learns(grid):
    assert grid_points(dict(sorted(grid.items()))) == list(ParameterGrid(grid))


@given(
    vals=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=6),
    metric=st.sampled_from(["accuracy", "mae"]),
)
def test_the_tie_rule_picks_among_the_best_means(vals, metric):
    points = [
        (k, [SimpleNamespace(metric=metric, higher_is_better=None, val_for_choice=val) for val in each])
        for k, each in enumerate(vals)
    ]
    means = np.mean(vals, axis=1)
    best = np.flatnonzero(means == (means.min() if metric == "mae" else means.max()))
    assert best_on_validation(points, ties="first")[0] == best[0]
    assert best_on_validation(points, ties="last")[0] == best[-1]
