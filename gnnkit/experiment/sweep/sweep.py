"""`gnnkit.sweep`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gnnkit.core.folders import PathLike, runs_folder
from gnnkit.core.names import normalise
from gnnkit.executors import Resources, make_executor
from gnnkit.experiment.runner import Placement
from gnnkit.experiment.scheduler import carry_out, failures, states, try_models
from gnnkit.experiment.sweep.descriptions import update_descriptions
from gnnkit.experiment.sweep.study import read_study
from gnnkit.experiment.sweep.study_plan import distinct_tasks, plan_study
from gnnkit.experiment.sweep.study_runs import StudyRun, study_runs
from gnnkit.experiment.sweep.winners import Winner, winners
from gnnkit.files.tensorboard import logs_folder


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
    tensorboard: PathLike | None = None,
    data_dir: PathLike | None = None,
    runs_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> Sweep:
    """Train what a study still lacks. A failed run stops no other, and is listed in `failures`.

    `status` only looks at the runs. `dry_run` also builds each model that would be trained.
    `quick` takes one seed, two epochs and a small copy of each dataset, to see that the study runs.
    `tensorboard` names a folder that gets the runs' curves as they train.
    """
    read, root = read_study(study), runs_folder(runs_dir)
    logs = None if tensorboard is None else logs_folder(tensorboard)
    options = (read.slurm if normalise(on) == "slurm" else {}) | dict(slurm or {})
    executor = make_executor(on, Resources(jobs, threads, gpus=not cpu), root, options)
    cells = plan_study(read, data_dir, catalog, generating=not (status or dry_run), quick=quick)
    tasks = distinct_tasks(cells)
    placement = Placement(cpu=cpu, threads=threads, tensorboard=logs)
    if dry_run or not status:
        cell_of = {task.spec.row_id: cell for cell in reversed(cells) for task in cell.tasks}
        try_models(tasks, root, placement, lambda spec: cell_of[spec.row_id].blaming())
    if status or dry_run:
        outcomes = states(tasks, root)
    else:
        outcomes = carry_out(tasks, root, executor, placement)
        update_descriptions(outcomes)
    return Sweep(study_runs(cells, tasks, outcomes), list(winners(cells, outcomes)), failures(outcomes, root))
