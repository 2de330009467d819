"""Decides a study's grids and sums up its searches, on validation scores alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment.scheduler import Outcome
from gnnkit.experiment.search import best_on_validation
from gnnkit.experiment.sweep.study_plan import Cell


@dataclass(frozen=True)
class Winner:
    """`val` and `test` are means over its runs. `lost_by_failing` counts points that had a failed run.

    `trials` counts all the points that were tried.
    """

    dataset: str
    model: str
    settings: dict[str, Any]
    metric: str
    val: float
    test: float
    paths: list[Path]
    lost_by_failing: int
    trials: int = 1
    label: str | None = None


def winners(cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> Iterator[Winner]:
    """Of each grid or search that has no run still to come. Of equal points, the first wins.

    Under the nested protocol each fold has its own, and the row has none.
    """
    by_row = defaultdict(list)
    for outcome in outcomes:
        by_row[outcome.spec.row_id].append(outcome)
    for cell in cells:
        is_contest = len(cell.points) > 1 or cell.part.search
        has_one = cell.tasks and cell.tasks[0].spec.protocol != "nested"
        if is_contest and has_one and (winner := _decide(cell, by_row)):
            yield winner


def _decide(cell: Cell, by_row: Mapping[str, list[Outcome]]) -> Winner | None:
    points = [(point, by_row[point.tasks[0].spec.row_id]) for point in cell.points]
    if any(run.state in ("pending", "running") for _, runs in points for run in runs):
        return None
    trials = [run for _, runs in points for run in runs if run.spec.is_selection]
    reported = [
        (point, [run for run in runs if not run.spec.is_selection and run.spec.seed in cell.part.seeds])
        for point, runs in points
    ]
    # A point with a failed seed is out, since the mean of its other seeds would flatter it.
    finished = [
        ((point, runs), [RunFolder(run.path).result() for run in runs])
        for point, runs in reported
        if runs and all(run.state != "failed" for run in runs)
    ]
    if not finished:
        return None
    first, grid = finished[0][1][0], f"The grid of {cell.model} on {cell.dataset}"
    if first.spec.protocol == BEST_AVERAGED_EPOCH:
        log.warning("%s has no winner: %s has no validation split.", grid, BEST_AVERAGED_EPOCH)
        return None
    if any(results[0].metric != first.metric for _, results in finished):
        log.warning("%s has no winner: its points are scored by different metrics.", grid)
        return None
    if first.spec.folds > 1:
        log.warning(
            "%s is decided over all folds, where one fold's validation graphs are another's test graphs; "
            'protocol = "nested" keeps them apart.',
            grid,
        )
    (point, runs), results = best_on_validation(finished, ties="first")
    return Winner(
        dataset=first.spec.dataset.name,
        model=first.spec.model.name,
        settings=point.values | runs[0].spec.candidate,
        metric=first.metric,
        val=fmean(result.val for result in results),
        test=fmean(result.test_at() for result in results),
        paths=[run.path for run in runs],
        lost_by_failing=sum(not RunFolder(run.path).finished for run in trials)
        or len(points) - len(finished),
        trials=len(trials) or len(points),
        label=runs[0].spec.label,
    )
