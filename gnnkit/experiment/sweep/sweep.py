"""`gnnkit.sweep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnkit.core.folders import PathLike, runs_folder
from gnnkit.core.names import normalise
from gnnkit.executors import Resources, make_executor
from gnnkit.experiment.runner import Placement
from gnnkit.experiment.scheduler import Outcome, State, carry_out, failures, states, try_models
from gnnkit.experiment.sweep.study import read_study
from gnnkit.experiment.sweep.study_plan import Cell, plan_study
from gnnkit.experiment.sweep.winners import Winner, winners


@dataclass(frozen=True)
class StudyRun:
    """`grid` is its point of the grid. It has no `path` yet where its dataset is still to be generated."""

    path: Path | None
    state: State
    dataset: str
    model: str
    grid: dict[str, Any]
    seed: int
    fold: int = 0
    detail: str = ""


@dataclass(frozen=True)
class Sweep:
    runs: list[StudyRun]
    winners: list[Winner]
    failures: list[str]


def sweep(
    study: PathLike,
    *,
    on: str = "local",
    jobs: int | None = None,
    threads: int = 1,
    cpu: bool = False,
    slurm: Mapping[str, Any] | None = None,
    quick: bool = False,
    status: bool = False,
    dry_run: bool = False,
    data_dir: PathLike | None = None,
    runs_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> Sweep:
    """Train what a study still lacks. A failed run stops no other, and is listed in `failures`.

    `status` only looks at the runs. `dry_run` also builds each model that would be trained.
    `quick` takes one seed, two epochs and a small copy of each dataset, to see that the study runs.
    """
    read, root = read_study(study), runs_folder(runs_dir)
    options = (read.slurm if normalise(on) == "slurm" else {}) | dict(slurm or {})
    executor = make_executor(on, Resources(jobs, threads, gpus=not cpu), root, options)
    cells = plan_study(read, data_dir, catalog, generating=not (status or dry_run), quick=quick)
    # Parts may overlap, and a run that two of them ask for is still one run.
    tasks = list({task.spec.run_id: task for cell in cells for task in cell.tasks}.values())
    placement = Placement(cpu=cpu, threads=threads)
    if dry_run or not status:
        cell_of = {task.spec.row_id: cell for cell in reversed(cells) for task in cell.tasks}
        try_models(tasks, root, placement, lambda spec: cell_of[spec.row_id].blaming())
    outcomes = states(tasks, root) if status or dry_run else carry_out(tasks, root, executor, placement)
    return Sweep(_rows(cells, outcomes), list(winners(cells, outcomes)), failures(outcomes, root))


def _rows(cells: Sequence[Cell], outcomes: Sequence[Outcome]) -> list[StudyRun]:
    grids = {
        task.spec.row_id: point.values for cell in cells for point in cell.points for task in point.tasks
    }
    rows = []
    for each in outcomes:
        spec = each.spec
        point = spec.candidate if spec.search else grids[spec.row_id]
        names = spec.dataset.name, spec.model.name
        rows.append(StudyRun(each.path, each.state, *names, point, spec.seed, spec.fold, each.detail))
    return rows + [
        StudyRun(None, "pending", cell.dataset, cell.model, point.values, seed, detail="no dataset yet")
        for cell in cells
        if cell.stored is None
        for point in cell.points
        for seed in cell.part.seeds
    ]
