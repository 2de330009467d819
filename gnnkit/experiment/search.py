"""What grids and drawn searches share: which settings can be searched, and which point wins."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any, Literal, TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunResult
from gnnkit.core.spec import Settings
from gnnkit.tasks.metrics import metric_of

T = TypeVar("T")
Grid = Mapping[str, Sequence[Any]]

MOST_GRID_POINTS = 100_000
_NOT_SEARCHED = {
    "train.metric": "scores by different metrics cannot be compared",
    "model.network": "each network is a model of its own",
}


def searched_key(name: str, taken: Collection[str], usual: Settings) -> str:
    """The setting that an axis names. `taken` are those that have a value or an axis already."""
    from gnnkit.recipes.resolve import canonical_key  # it loads h5py, which would slow every report

    key = canonical_key(name, usual)
    if key in _NOT_SEARCHED:
        raise InputError(f"a search cannot choose {key}: {_NOT_SEARCHED[key]}", about=name)
    if key in taken:
        raise InputError(f"{name} is searched, and is also set elsewhere; give it once", about=name)
    return key


def check_axis(key: str, values: object) -> None:
    if not isinstance(values, (list, tuple)) or not values:
        raise InputError(f"the grid needs a list of values for {key}, not {values!r}", about=key)


def grid_points(grid: Grid) -> list[dict[str, Any]]:
    if (count := math.prod(map(len, grid.values()))) > MOST_GRID_POINTS:
        raise InputError(
            f"the grid has {count:,} points, and the limit is {MOST_GRID_POINTS:,}", about=tuple(grid)
        )
    return list(each_point(grid))


def each_point(grid: Grid) -> Iterator[dict[str, Any]]:
    """The last axis changes fastest. An empty grid has one point, which sets nothing."""
    for values in product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def best_on_validation(
    points: Sequence[tuple[T, Sequence[RunResult]]], *, ties: Literal["first", "last"]
) -> tuple[T, Sequence[RunResult]]:
    """The point whose runs have the best mean validation score. All share one metric."""
    best = best_by(points[0][1][0])
    return best(
        points if ties == "first" else points[::-1], key=lambda each: fmean(r.val_for_choice for r in each[1])
    )


def badness(result: RunResult) -> float:
    """Its validation score, such that lower is better."""
    return metric_of(result).badness(result.val_for_choice)


def best_by(result: RunResult) -> Callable[..., Any]:
    return max if metric_of(result).higher_is_better else min
