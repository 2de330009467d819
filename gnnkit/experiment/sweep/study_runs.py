"""A study's runs as `sweep` lists them, with those that are still to be planned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import STOPPED_BY_SEARCH, RunSpec
from gnnkit.experiment.protocols import final_seeds
from gnnkit.experiment.runner import RunTask
from gnnkit.experiment.scheduler import Outcome, State
from gnnkit.experiment.sweep.study_plan import Cell


@dataclass(frozen=True)
class StudyRun:
    """`grid` is its point of the grid or the search. A trial has its number, and once finished its `val`.

    It has no `path` yet where its dataset is still to be generated, or its settings to be chosen.
    """

    path: Path | None
    state: State
    dataset: str
    model: str
    grid: dict[str, Any]
    seed: int
    fold: int = 0
    detail: str = ""
    label: str | None = None
    trial: int | None = None
    metric: str | None = None
    val: float | None = None


def study_runs(
    cells: Sequence[Cell], tasks: Sequence[RunTask], outcomes: Sequence[Outcome]
) -> list[StudyRun]:
    grids = {
        task.spec.row_id: point.values for cell in cells for point in cell.points for task in point.tasks
    }
    rows = [_known(each, grids[each.spec.row_id]) for each in outcomes]
    by_search = defaultdict(list)
    for each in outcomes:
        by_search[each.spec.row_id, each.spec.fold].append(each)
    for task in tasks:
        rows += _to_come(task, by_search[task.spec.row_id, task.spec.fold], grids[task.spec.row_id])
    return rows + [
        StudyRun(
            None,
            "pending",
            cell.dataset,
            cell.model,
            point.values,
            seed,
            0,
            "no dataset yet",
            cell.part.label,
        )
        for cell in cells
        if cell.stored is None
        for point in cell.points
        for seed in cell.part.seeds
    ]


def _pending(spec: RunSpec, grid: dict[str, Any]) -> StudyRun:
    names = spec.dataset.name, spec.model.name
    return StudyRun(None, "pending", *names, grid | spec.candidate, spec.seed, spec.fold, label=spec.label)


def _known(outcome: Outcome, grid: dict[str, Any]) -> StudyRun:
    spec, folder = outcome.spec, RunFolder(outcome.path)
    row = replace(_pending(spec, grid), path=outcome.path, state=outcome.state, detail=outcome.detail)
    if spec.search is None or spec.search.final:
        return row
    if outcome.state == "failed" or not folder.finished:
        return replace(row, trial=spec.search.trial)
    result = folder.result()
    detail = f"stopped after epoch {result.epochs}" if result.stopped_by == STOPPED_BY_SEARCH else ""
    return replace(row, trial=spec.search.trial, metric=result.metric, val=result.val, detail=detail)


def _to_come(task: RunTask, known: Sequence[Outcome], grid: dict[str, Any]) -> Iterator[StudyRun]:
    """While a search has trials open: those that it has yet to draw, and its winner's runs."""
    is_open = any(each.spec.is_selection and each.state in ("pending", "running", "failed") for each in known)
    if task.tuner and task.spec.search and is_open:
        row = _pending(task.spec, grid)
        for number in range(len(known) + 1, task.tuner.count + 1):
            yield replace(row, trial=number, detail="waits for earlier trials")
        for seed in task.spec.search.seeds:
            for own in final_seeds(seed, task.spec.protocol):
                yield replace(row, seed=own, detail="waits for the winner")
