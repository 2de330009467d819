"""Processes that take turns at an epoch, so that all meet the same load."""

import multiprocessing
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

from benchmarks.training.worker import Case, serve
from gnnkit.core.progress import stderr


@dataclass
class Contestant:
    library: str
    keeps_memory: bool
    pipe: Connection
    params: int
    first_step: float
    epochs: list[float] = field(default_factory=list)

    def ask(self, request: str) -> Any:
        self.pipe.send(request)
        return self.pipe.recv()


def start(
    library: str, keeps_memory: bool, case: Case, stack: ExitStack, method: str = "spawn"
) -> Contestant:
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(case.threads)
    context, started = multiprocessing.get_context(method), time.perf_counter()
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(library, keeps_memory, case, theirs), daemon=True)
    process.start()
    theirs.close()
    stack.callback(process.terminate)
    contestant = Contestant(library, keeps_memory, ours, ours.recv(), time.perf_counter() - started)
    contestant.ask("warm up")
    return contestant


def take_turns(contestants: list[Contestant], rounds: int, label: str) -> None:
    for number in range(rounds):
        stderr.print(f"{label}: round {number + 1} of {rounds}")
        for each in contestants:
            each.epochs.append(each.ask("epoch"))


def time_ratios(one: Contestant, other: Contestant) -> list[float]:
    return [first / second for first, second in zip(one.epochs, other.epochs, strict=True)]


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
