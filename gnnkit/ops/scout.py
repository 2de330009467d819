"""Compiles a step's kernels from both ends at once.

Once something has had to be compiled, a copy of the process runs through the rest of the step without its
kernels, only to learn which they are. It then compiles them from the last to the first, so the real step
finds its later kernels in the cache. Nothing else that the copy works out is ever used.
"""

import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numba
import torch

from gnnkit.core.compiling import has_compiled
from gnnkit.executors.workers import available_cores


@dataclass
class _Scout:
    is_threaded: bool
    process: int | None = None  # 0 within the copy
    wanted: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)


_scout: _Scout | None = None


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Around code that does nothing but compute, since a part of it may run twice."""
    global _scout
    if sys.platform != "linux" or available_cores() < 2:  # elsewhere it is not safe to fork
        yield
        return
    scout = _scout = _Scout(is_threaded=torch.get_num_threads() > 1)
    try:
        yield
    finally:
        _scout = None
        if scout.process == 0:
            try:
                for dispatcher, types in reversed(scout.wanted):
                    dispatcher.compile(types)
            finally:
                os._exit(0)
        if scout.process:
            os.kill(scout.process, signal.SIGKILL)
            os.waitpid(scout.process, 0)


def only_notes(serial: Any, threaded: Any, arguments: Sequence[Any]) -> bool:
    """Whether this is the copy, which runs no kernel."""
    if _scout is None:
        return False
    if _scout.process is None and has_compiled():
        _scout.process = _fork()
    if _scout.process != 0:
        return False
    call = threaded if _scout.is_threaded else serial, tuple(map(numba.typeof, arguments))
    if call not in _scout.wanted:
        _scout.wanted.append(call)
    return True


def _fork() -> int | None:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process = os.fork()
    except OSError:
        return None
    if process == 0:
        torch.set_num_threads(1)  # OpenMP's threads are not copied
        # It must neither print, nor hold a run's lock if the real process is killed.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for number in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
            os.dup2(nowhere, number)
    return process
