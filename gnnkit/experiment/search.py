"""A search, whether a study's or the nested protocol's: the points to try, and the one that wins."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any, Literal, TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunResult
from gnnkit.tasks.metrics import find_metric

T = TypeVar("T")
Grid = Mapping[str, Sequence[Any]]

MOST_GRID_POINTS = 100_000


def check_axis(key: str, values: object) -> None:
    if not isinstance(values, (list, tuple)) or not values:
        raise InputError(f"the grid needs a list of values for {key}, not {values!r}", about=key)


def grid_points(grid: Grid) -> list[dict[str, Any]]:
    """The last axis changes fastest. An empty grid has one point, which sets nothing."""
    if (count := math.prod(map(len, grid.values()))) > MOST_GRID_POINTS:
        raise InputError(
            f"the grid has {count:,} points, and the limit is {MOST_GRID_POINTS:,}", about=tuple(grid)
        )
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def best_on_validation(
    points: Sequence[tuple[T, Sequence[RunResult]]], *, ties: Literal["first", "last"]
) -> tuple[T, Sequence[RunResult]]:
    """The point whose runs have the best mean validation score. All share one metric."""
    best = best_by(points[0][1][0].metric)
    return best(
        points if ties == "first" else points[::-1], key=lambda each: fmean(r.val_for_choice for r in each[1])
    )


def best_by(metric: str) -> Callable[..., Any]:
    return max if find_metric(metric).higher_is_better else min
