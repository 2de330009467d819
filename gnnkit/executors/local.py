"""Processes on this machine, spread over its cores and GPUs."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Generic

import filelock

from gnnkit.core.errors import GnnkitError
from gnnkit.executors.base import Endings, Resources, Task, as_worker
from gnnkit.executors.workers import available_cores, run_in_workers


@dataclass(frozen=True)
class Local:
    resources: Resources

    def map(self, work: Callable[[Task], None], tasks: Sequence[Task]) -> Endings[Task]:
        if self.resources.jobs == 1:
            yield from _in_this_process(work, tasks)
            return
        gpus = visible_gpus() if self.resources.gpus else []
        jobs = self.resources.jobs or len(gpus) or max(available_cores() // self.resources.threads, 1)
        with tempfile.TemporaryDirectory(prefix="gnnkit-") as seats:
            yield from run_in_workers(_Seated(work, gpus, Path(seats)), tasks, jobs)


def visible_gpus() -> list[str]:
    """Each GPU as CUDA_VISIBLE_DEVICES would name it."""
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [named.split(",")[index] if named else str(index) for index in range(torch.cuda.device_count())]


def _in_this_process(work: Callable[[Task], None], tasks: Sequence[Task]) -> Endings[Task]:
    for task in tasks:
        try:
            work(task)
        except GnnkitError as error:
            yield task, str(error)
        else:
            yield task, None


@dataclass
class _Seated(Generic[Task]):
    """A worker takes the first free seat, and that seat's GPU. A seat is a lock, so a kill frees it."""

    work: Callable[[Task], None]
    gpus: list[str]
    seats: Path
    seat: filelock.BaseFileLock | None = None

    def __call__(self, task: Task) -> None:
        if self.gpus and self.seat is None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpus[self._sit() % len(self.gpus)]
        if failure := as_worker(self.work, task):
            raise GnnkitError(failure)

    def _sit(self) -> int:
        for number in count():
            with suppress(filelock.Timeout):
                self.seat = filelock.FileLock(self.seats / str(number))
                self.seat.acquire(blocking=False)
                break
        return number
