"""What every executor offers."""

import importlib
import logging
import sys
import time
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol, TypeVar

from rich.console import Console

from gnnkit.core import progress
from gnnkit.core.allocator import keep_freed_memory
from gnnkit.core.errors import GnnkitError, InputError

Task = TypeVar("Task", bound=Hashable)
Endings = Generator[tuple[Task, str | None], None, None]

# NFS remembers for up to a minute that a file was missing.
LATEST_FILE_SECONDS = 90.0


@dataclass(frozen=True)
class Resources:
    jobs: int | None = None  # the most tasks at a time; None leaves it to the executor
    threads: int = 1  # for each task
    gpus: bool = True  # give each task a GPU, where there are any

    def __post_init__(self) -> None:
        for flag, count in {"--jobs": self.jobs, "--threads": self.threads}.items():
            if count is not None and count < 1:
                raise InputError(f"{flag} must be at least 1, not {count}")


class Executor(Protocol):
    def map(self, work: Callable[[Task], None], tasks: Sequence[Task]) -> Endings[Task]:
        """Yield each task as it ends, with None or the reason why it failed. Closing this stops the rest.

        A task whose process dies is started again, so `work` must be able to resume.
        """


def eventually(visible: Callable[[], object]) -> bool:
    """Wait for what another machine has written to show here. False if it never does."""
    deadline = time.monotonic() + LATEST_FILE_SECONDS
    while not visible():
        if time.monotonic() >= deadline:
            return False
        time.sleep(LATEST_FILE_SECONDS / 100)
    return True


def import_extra(package: str, executor: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise InputError(f"--on {executor} needs {package}: pip install {package}") from error


def as_worker(work: Callable[[Task], None], task: Task) -> str | None:
    """Do a task in a process of our own, and return why it failed, if it did."""
    if not progress.log.handlers:
        keep_freed_memory()
        progress.log.addHandler(logging.StreamHandler(sys.stderr))
        progress.log.setLevel(logging.INFO)
        progress.log.propagate = False
        progress.stderr = Console(stderr=True, force_terminal=False)  # live bars would draw over each other
    try:
        work(task)
    except GnnkitError as error:
        return str(error)
    return None
