"""Takes planned runs through an executor, stage by stage. The run folders are the only record."""

import time
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import filelock

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.files import LOCK_NAME, write_json
from gnnkit.core.progress import log
from gnnkit.core.runs import Failure, RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.executors import Executor
from gnnkit.experiment.protocols import is_settled, known_specs, next_specs
from gnnkit.experiment.runner import Placement, finished_run, train_spec
from gnnkit.plugins.finding import Plugin, pinned

State = Literal["trained", "skipped", "failed", "done", "running", "pending"]

_SECONDS_BETWEEN_LOOKS = 2.0
_UNSHARED = "its worker left no result here; all machines must see the data and the runs at the same paths"


@dataclass(frozen=True, eq=False)
class RunTask:
    """All that another machine needs, given the shared folders. A plug-in's text travels with it."""

    spec: RunSpec
    dataset: Path
    plugin: Plugin | None = None


@dataclass(frozen=True)
class Outcome:
    spec: RunSpec
    path: Path
    state: State
    detail: str = ""


def states(tasks: Sequence[RunTask], runs_dir: Path) -> list[Outcome]:
    """Whether each run that is known so far is done, running, pending or failed."""
    return [_state(spec, runs_dir) for spec in known_specs([task.spec for task in tasks], runs_dir)]


def carry_out(
    tasks: Sequence[RunTask], runs_dir: Path, executor: Executor, placement: Placement
) -> list[Outcome]:
    """Train what is unfinished. Each run ends as trained, skipped or failed."""
    planned, by_row = [task.spec for task in tasks], {task.spec.row_id: task for task in tasks}
    trainer, tried = _Trainer(runs_dir.absolute(), placement), set[str]()
    while ready := next_specs(planned, runs_dir, tried):
        tried |= {spec.run_id for spec in ready}
        # A run that another process is training is waited for, so it goes last.
        ready.sort(key=lambda spec: _is_running(RunFolder.of(spec, runs_dir)))
        for spec in ready:
            RunFolder.of(spec, runs_dir).failure_file.unlink(missing_ok=True)
        stage = [replace(by_row[spec.row_id], spec=spec) for spec in ready]
        with closing(executor.map(trainer, stage)) as endings:
            for number, (task, failure) in enumerate(endings, 1):
                folder = RunFolder.of(task.spec, runs_dir)
                if not folder.finished and not folder.failure():
                    write_json(folder.failure_file, Failure(failure or _UNSHARED))
                log.info(
                    "[%d/%d] %s %s",
                    number,
                    len(stage),
                    "Trained" if folder.finished else "Failed",
                    folder.path,
                )
    return [
        replace(each, state="trained" if each.spec.run_id in tried else "skipped")
        if each.state == "done"
        else each
        for each in states(tasks, runs_dir)
    ]


@dataclass(frozen=True)
class _Trainer:
    """The work of a worker. It notes a failure in the run's folder, since the sweep may be gone by then."""

    runs_dir: Path
    placement: Placement
    opened: dict[Path, Dataset] = field(default_factory=dict, compare=False)  # so that each is verified once

    def __call__(self, task: RunTask) -> None:
        folder, plugin = RunFolder.of(task.spec, self.runs_dir), task.plugin
        if _is_running(folder):
            log.info("Waiting for the process that is training %s", folder.path)
        while _is_running(folder):
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            with pinned(plugin):
                given = plugin.given if plugin else None
                if task.dataset not in self.opened:
                    self.opened[task.dataset] = Dataset(task.dataset)
                train_spec(task.spec, self.opened[task.dataset], folder, self.placement, given)
        except Exception as error:
            if _is_running(folder):  # another process took it in the meantime
                return self(task)
            if not isinstance(error, GnnkitError):
                traceback.print_exc()
            if not folder.failure():
                cause = str(error) if isinstance(error, GnnkitError) else f"{type(error).__name__}: {error}"
                write_json(folder.failure_file, Failure(cause))
        return None


def _state(spec: RunSpec, runs_dir: Path) -> Outcome:
    folder = RunFolder.of(spec, runs_dir)
    try:
        if finished_run(folder):
            return Outcome(spec, folder.path, "done")
        epochs = len(folder.history())
        progress = f"after epoch {epochs}" if epochs else ""
        if _is_running(folder):
            return Outcome(spec, folder.path, "running", progress)
        if failure := folder.failure():
            return Outcome(spec, folder.path, "done" if is_settled(spec, runs_dir) else "failed", failure)
    except InputError as error:
        return Outcome(spec, folder.path, "failed", f"{error}; move the run's folder away to train it again")
    return Outcome(spec, folder.path, "pending", progress)


def _is_running(folder: RunFolder) -> bool:
    path = folder.path / LOCK_NAME
    try:
        if path.exists():
            with filelock.FileLock(path, blocking=False):
                return False
    except filelock.Timeout:
        return True
    except OSError:  # a folder that we may only read
        pass
    return False
