"""One library's process, which does what the parent asks and answers with a number."""

import importlib
import resource
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any, Protocol

import gnnkit
from gnnkit.core.allocator import keep_freed_memory
from gnnkit.data.records import Split
from gnnkit.experiment.plan import plan_runs
from gnnkit.recipes.catalog import find_model

WARM_UP_STEPS = 3
PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "_Linear", "WideLinear")
FUSED_PRODUCTS = ("_Convolve", "_Towers", "_GatedUpdate", "_MapEnds")


@dataclass(frozen=True)
class Case:
    model: str
    dataset: str
    threads: int
    graphs: int | None
    settings: dict[str, Any] = field(default_factory=dict)
    in_cpu_time: bool = False
    width: int | None = None  # for a peer, where the recipe leaves it to a budget

    @classmethod
    def named(cls, name: str, threads: int = 1, graphs: int | None = None) -> "Case":
        """From MODEL:DATASET, or MODEL:DATASET:GRAPHS."""
        model, dataset, *count = name.split(":")
        return cls(model, dataset, threads, int(count[0]) if count else graphs)


class Training(Protocol):
    """Each library's module has a class of this name, built from (dataset, split, spec, plugins)."""

    network: Any

    def batches(self) -> Iterable[Any]: ...
    def step(self, batch: Any) -> None: ...
    def validate(self) -> None: ...


def serve(library: str, keeps_memory: bool, case: Case, pipe: Connection) -> None:
    """`library` names a module `in_LIBRARY` of this folder, or any module in full."""
    if keeps_memory:
        keep_freed_memory()
    dataset = gnnkit.load_dataset(case.dataset)
    split = dataset.split()
    if case.graphs:
        split = Split(split.train[: case.graphs], split.val[: max(case.graphs // 10, 1)], split.test)
    module = importlib.import_module(library if "." in library else f"benchmarks.training.in_{library}")
    spec = plan_runs(case.model, dataset, settings=case.settings)[0]
    if case.width and not spec.settings.model.width:
        spec = plan_runs(case.model, dataset, settings=case.settings | {"model.width": case.width})[0]
    training: Training = module.Training(dataset, split, spec, find_model(case.model).plugins)
    clock, at_start = time.process_time if case.in_cpu_time else time.perf_counter, peak_memory()

    def epoch(steps: int | None = None) -> float:
        started = clock()
        training.network.train()
        for batch in islice(training.batches(), steps):
            training.step(batch)
        training.validate()
        return clock() - started

    training.step(next(iter(training.batches())))
    pipe.send(sum(parameter.numel() for parameter in training.network.parameters()))
    answers = {
        "warm up": lambda: epoch(WARM_UP_STEPS),
        "epoch": epoch,
        "peak memory": peak_memory,
        "memory above start-up": lambda: peak_memory() - at_start,
        "streams": lambda: training.streams,
        "width": lambda: training.width,
        "product share": lambda: product_share(training),
    }
    while True:
        pipe.send(answers[pipe.recv()]())


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def product_share(training: Training) -> list[float]:
    """Of the products alone, and of the kernels in which one is fused with other work."""
    import torch

    training.network.train()
    with torch.profiler.profile() as profile:
        for batch in islice(training.batches(), 10):
            training.step(batch)
    times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    return [
        sum(time for name, time in times.items() if name.removesuffix("Backward") in kinds)
        / sum(times.values())
        for kinds in (PRODUCTS, FUSED_PRODUCTS)
    ]
