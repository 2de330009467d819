"""Takes the runs of `train` and `sweep` to their end, stage by stage. Its only state is the run folders."""

import re
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from gnnkit.core.errors import GnnkitError, InputError, RunFailed
from gnnkit.core.files import write_json
from gnnkit.core.progress import log
from gnnkit.core.runs import Failure, RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.executors import Executor
from gnnkit.executors.base import Endings, eventually
from gnnkit.experiment.protocols import has_lost, is_settled, known_specs, next_specs, undecided_folds
from gnnkit.experiment.runner import Placement, RunTask, train_task
from gnnkit.files.tensorboard import CurveLog

State = Literal["trained", "skipped", "failed", "done", "running", "pending"]

_SECONDS_BETWEEN_LOOKS = 2.0
# How each executor words the end of a worker that the system killed at every attempt.
_KILLED_FOR_MEMORY = re.compile(r"died with SIGKILL|ended as OUT_OF_MEMORY|^OutOfMemoryError")
_UNSHARED = "its worker left no result here; all machines must see the data and the runs at the same paths"


@dataclass(frozen=True)
class Outcome:
    spec: RunSpec
    path: Path
    state: State
    detail: str = ""


def states(tasks: Sequence[RunTask], runs_dir: Path, *, verify_candidates: bool = True) -> list[Outcome]:
    """Whether each run that is known so far is done, running, pending or failed."""
    specs = known_specs(_planned(tasks, runs_dir), runs_dir)
    return [_state(spec, runs_dir, verify=verify_candidates or not spec.is_selection) for spec in specs]


def failures(outcomes: Sequence[Outcome], runs_dir: Path) -> list[str]:
    """A sentence for each failed run, and for each search that can have no winner."""
    failed = [f"{each.path}: {each.detail}" for each in outcomes if each.state == "failed"]
    return failed + undecided_folds([each.spec for each in outcomes], runs_dir)


def try_models(
    tasks: Sequence[RunTask],
    runs_dir: Path,
    placement: Placement,
    blaming: Callable[[RunSpec], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Build each model that is about to be trained, and give a plug-in a trial batch.

    For a search, those at the edges of its space stand in for the trials, most of which are not drawn yet.
    """
    if not (ready := _ready(tasks, runs_dir)):
        return
    from gnnkit.experiment.first_batch import Trials

    trials = Trials(placement.gpu, placement.cpu)
    unfinished = {task.spec.row_id for task in ready}
    searches = {task.spec.row_id: task for task in tasks if task.tuner and task.spec.row_id in unfinished}
    for task in {task.spec.config_id: task for task in ready if task.spec.row_id not in searches}.values():
        with blaming(task.spec):
            trials.take(task.spec, task.dataset, task.plugins)
    for task in searches.values():
        assert task.tuner is not None
        with blaming(task.spec):
            task.tuner.try_edges(partial(trials.take_if_it_fits, dataset=task.dataset, plugins=task.plugins))


def carry_out(
    tasks: Sequence[RunTask], runs_dir: Path, executor: Executor | None, placement: Placement
) -> list[Outcome]:
    """Train what is unfinished. Each run ends as trained, skipped or failed.

    Under an executor, whatever goes wrong fails one run. With none, runs take turns in this process, and
    only a `RunFailed` is a run's own: any other error, a damaged or a busy folder included, is raised.
    """
    if executor is None:
        _verify_finished(tasks, runs_dir)
    if placement.tensorboard:
        _log_finished(tasks, runs_dir, placement.tensorboard)
    worker, tried = _Worker(runs_dir.absolute(), placement), set[str]()
    patient = executor is not None
    while stage := _ready(tasks, runs_dir, tried):
        tried |= {task.spec.run_id for task in stage}
        # A run that another process is training is waited for, so it goes last.
        stage.sort(key=lambda task: RunFolder.of(task.spec, runs_dir).running)
        for task in stage:
            RunFolder.of(task.spec, runs_dir).failure_file.unlink(missing_ok=True)
        endings = executor.map(worker, _portable(stage)) if executor else _in_turn(stage, runs_dir, placement)
        with closing(endings):
            for number, (task, failure) in enumerate(endings, 1):
                folder = RunFolder.of(task.spec, runs_dir)
                if patient and not failure:  # once it has waited in vain, the folder is not shared
                    patient = eventually(partial(_has_ended, folder))
                if not _has_ended(folder):
                    starved = bool(_KILLED_FOR_MEMORY.search(failure or ""))
                    write_json(folder.failure_file, Failure(failure or _UNSHARED, out_of_memory=starved))
                ending = "Trained" if folder.finished else "Failed"
                log.info("[%d/%d] %s %s", number, len(stage), ending, folder.path)
                if has_lost(task.spec, runs_dir):
                    log.warning("%s: %s; this candidate loses", folder.path, folder.failure())
    return [
        replace(each, state="trained" if each.spec.run_id in tried else "skipped")
        if each.state == "done"
        else each
        for each in states(tasks, runs_dir, verify_candidates=executor is not None)
    ]


def _has_ended(folder: RunFolder) -> bool:
    return folder.finished or bool(folder.failure())


def _planned(tasks: Sequence[RunTask], runs_dir: Path) -> list[RunSpec]:
    """With each search's trials, as far as they can be drawn by now."""
    return [
        spec
        for task in tasks
        for spec in (task.tuner.trials(task.spec, runs_dir) if task.tuner else [task.spec])
    ]


def _ready(tasks: Sequence[RunTask], runs_dir: Path, tried: Collection[str] = ()) -> list[RunTask]:
    """A run that a protocol adds has the data and the plug-ins of its row."""
    by_row = {task.spec.row_id: task for task in tasks}
    specs = next_specs(_planned(tasks, runs_dir), runs_dir, tried)
    return [replace(by_row[spec.row_id], spec=spec, tuner=None) for spec in specs]


def _verify_finished(tasks: Sequence[RunTask], runs_dir: Path) -> None:
    for spec in known_specs(_planned(tasks, runs_dir), runs_dir):
        if not spec.is_selection and (folder := RunFolder.of(spec, runs_dir)).finished:
            folder.verify_checkpoints(folder.result())
            log.info("Skipping %s, which is finished", folder.path)


def _log_finished(tasks: Sequence[RunTask], runs_dir: Path, tensorboard: Path) -> None:
    """So that the live curves have those of the skipped runs beside them."""
    for each in states(tasks, runs_dir, verify_candidates=False):
        if each.state == "done" and (history := (folder := RunFolder(each.path)).history()):
            CurveLog(tensorboard, folder.record()).update(history)


def _in_turn(stage: Sequence[RunTask], runs_dir: Path, placement: Placement) -> Endings[RunTask]:
    for task in stage:
        try:
            train_task(task, RunFolder.of(task.spec, runs_dir), placement)
        except RunFailed as error:
            yield task, str(error)
        else:
            yield task, None


def _portable(stage: Sequence[RunTask]) -> list[RunTask]:
    """For another process, which may have another working folder, and should not be sent cached shards."""
    bare = {each: Dataset(each.path.absolute()) for each in {task.dataset for task in stage}}
    return [replace(task, dataset=bare[task.dataset]) for task in stage]


@dataclass(frozen=True)
class _Worker:
    """It notes a failure in the run's folder, since the sweep may be gone by then."""

    runs_dir: Path
    placement: Placement
    opened: dict[Path, Dataset] = field(default_factory=dict, compare=False)  # so that each is verified once

    def __call__(self, task: RunTask) -> None:
        folder = RunFolder.of(task.spec, self.runs_dir)
        if folder.running:
            log.info("Waiting for the process that is training %s", folder.path)
        while folder.running:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            dataset = self.opened.setdefault(task.dataset.path, task.dataset)
            train_task(replace(task, dataset=dataset), folder, self.placement)
        except Exception as error:
            if folder.running:  # another process took it in the meantime
                return self(task)
            if not isinstance(error, GnnkitError):
                traceback.print_exc()
            if not folder.failure():
                write_json(folder.failure_file, Failure.of(error))
        return None


def _state(spec: RunSpec, runs_dir: Path, *, verify: bool) -> Outcome:
    folder = RunFolder.of(spec, runs_dir)
    try:
        if folder.finished:
            if verify:
                folder.verify_checkpoints(folder.result())
            return Outcome(spec, folder.path, "done")
        epochs = len(folder.history())
        progress = f"after epoch {epochs}" if epochs else ""
        if folder.running:
            return Outcome(spec, folder.path, "running", progress)
        if failure := folder.failure():
            return Outcome(spec, folder.path, "done" if is_settled(spec, runs_dir) else "failed", failure)
    except InputError as error:
        return Outcome(spec, folder.path, "failed", f"{error}; move the run's folder away to train it again")
    return Outcome(spec, folder.path, "pending", progress)
