"""Decides a study's grids, on validation scores alone."""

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
    """`val` and `test` are means over its runs. `lost_by_failing` counts points that had a failed run."""

    dataset: str
    model: str
    settings: dict[str, Any]
    metric: str
    val: float
    test: float
    paths: list[Path]
    lost_by_failing: int


def winners(cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> Iterator[Winner]:
    """Of each grid that has no run still to come. Of equal points, the first wins."""
    by_id = {outcome.spec.run_id: outcome for outcome in outcomes}
    for cell in cells:
        if len(cell.points) > 1 and cell.stored is not None and (winner := _decide(cell, by_id)):
            yield winner


def _decide(cell: Cell, by_id: Mapping[str, Outcome]) -> Winner | None:
    points = [(point, [by_id[task.spec.run_id] for task in point.tasks]) for point in cell.points]
    if any(run.state in ("pending", "running") for _, runs in points for run in runs):
        return None
    # A point with a failed seed is out, since the mean of its other seeds would flatter it.
    finished = [
        (point, [RunFolder(run.path).result() for run in runs])
        for point, runs in points
        if all(run.state != "failed" for run in runs)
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
    point, results = best_on_validation(finished, ties="first")
    return Winner(
        dataset=first.spec.dataset.name,
        model=first.spec.model.name,
        settings=point.values,
        metric=first.metric,
        val=fmean(result.val for result in results),
        test=fmean(result.test_at() for result in results),
        paths=[by_id[task.spec.run_id].path for task in point.tasks],
        lost_by_failing=len(points) - len(finished),
    )
