"""One run: what it needs, where it executes, and what it gives."""

from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.runs import RunFolder, RunResult
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.plugins.finding import Plugins


@dataclass(frozen=True, eq=False)
class RunTask:
    """A spec, with the data and the users' code that its ids stand for."""

    spec: RunSpec
    dataset: Dataset
    plugins: Plugins = ()


@dataclass(frozen=True)
class Placement:
    """Where runs execute. None of it is part of a run's id."""

    gpu: int | None = None
    cpu: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class Run:
    """A finished run. `skipped` says that it was finished before this call."""

    path: Path
    result: RunResult
    skipped: bool = False

    def summary(self) -> dict[str, object]:
        keys = [
            "params",
            "epochs",
            "best_epoch",
            "metric",
            "val",
            "test",
            "test_last_epoch",
            "seconds_per_epoch",
            "weights_id",
        ]
        place = {"path": str(self.path), "seed": self.result.spec.seed, "fold": self.result.spec.fold}
        return place | {key: getattr(self.result, key) for key in keys} | {"skipped": self.skipped}


def train_task(task: RunTask, folder: RunFolder, placement: Placement) -> None:
    from gnnkit.training.run import execute
    from gnnkit.training.runtime import choose_device

    device = choose_device(placement.gpu, placement.cpu)
    execute(task.spec, folder, task.dataset, device, placement.threads, task.plugins)
