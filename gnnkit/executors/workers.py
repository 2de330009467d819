"""Worker processes that cannot outlive their parent, and whose death costs only the task in hand.

A death breaks a whole pool, so each worker is a pool of its own. They are loky's, since the standard
pools import the user's script again in every worker.
"""

import ctypes
import os
import re
import signal
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import suppress
from typing import Any, TypeVar

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.progress import log

ATTEMPTS = 3
_PR_SET_PDEATHSIG = 1
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "PYTHONSAFEPATH": "1",  # a user's random.py must not stand in for Python's
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # a dataset that a worker keeps is no leak
}

Task = TypeVar("Task", bound=Hashable)

_work: Callable[[Any], None]  # in a worker


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_workers(
    work: Callable[[Task], None], tasks: Iterable[Task], count: int
) -> Iterator[tuple[Task, str | None]]:
    """Yield each task as it ends, with None, or with the reason why its last attempt failed."""
    from loky import ProcessPoolExecutor

    _start_trackers()
    waiting, attempts = deque(tasks), Counter[Task]()
    running: dict[Future[str | None], tuple[ProcessPoolExecutor, Task]] = {}

    def give(worker: ProcessPoolExecutor) -> None:
        with suppress(BrokenExecutor):  # it died between two tasks
            future = worker.submit(_attempt, waiting[0])
            running[future] = worker, waiting.popleft()

    try:
        while waiting or running:
            while waiting and len(running) < count:
                give(
                    ProcessPoolExecutor(1, initializer=_start, initargs=(work, os.getpid()), env=_ENVIRONMENT)
                )
            ended = next(as_completed(running))
            failure = _failure(ended)
            worker, task = running.pop(ended)
            if failure is None and waiting:
                give(worker)
            else:
                worker.shutdown(kill_workers=True)  # with any solver that it started
            attempts[task] += 1
            if failure is not None and attempts[task] < ATTEMPTS:
                log.warning("%s; trying the same work again", failure.strip().splitlines()[-1])
                waiting.appendleft(task)
            else:
                yield task, failure
    finally:
        for worker, _ in running.values():
            worker.shutdown(kill_workers=True)


def _start_trackers() -> None:
    """Left to start by themselves, they import from the working folder, and scold after a kill."""
    from multiprocessing import resource_tracker as standard
    from unittest.mock import patch

    from loky.backend import resource_tracker

    with patch.dict(os.environ, _ENVIRONMENT, PYTHONWARNINGS="ignore"):
        for tracker in (resource_tracker, standard) if os.name == "posix" else (resource_tracker,):
            tracker.ensure_running()


def _failure(ended: Future[str | None]) -> str | None:
    try:
        return ended.result()
    except BrokenExecutor as error:
        return "its worker died" + "".join(f" with {code}" for code in re.findall(r"\{(.+)\}", str(error)))


def _start(work: Callable[[Any], None], parent: int) -> None:
    global _work
    _work = work
    os.dup2(2, 1)  # whatever a solver prints must stay out of a command's output
    if os.name == "posix":
        os.setsid()  # Ctrl-C is for the parent, which then ends the workers
    if sys.platform == "linux":  # this acts even while compiled code holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _follow(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


def _attempt(task: Hashable) -> str | None:
    try:
        _work(task)
    except InputError:
        raise
    except GnnkitError as error:
        return str(error) or repr(error)
    except BaseException:  # loky would raise a SystemExit, or a signal's Stopped, again in the parent
        return traceback.format_exc()
    finally:
        sys.stdout.flush()  # a worker ends by a kill
    return None
