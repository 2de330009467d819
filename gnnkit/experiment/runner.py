"""One run: what it needs, where it executes, and what it gives."""

from dataclasses import dataclass, field
from pathlib import Path

from gnnkit.core.runs import Epoch, RunFolder, RunResult
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.experiment.tuning.tuner import Tuner
from gnnkit.plugins.finding import Plugins


@dataclass(frozen=True, eq=False)
class RunTask:
    """A spec, with the data and the users' code that its ids stand for."""

    spec: RunSpec
    dataset: Dataset
    plugins: Plugins = ()
    init_from: Path | None = None  # the run whose weights `train.init_from` names
    tag: str | None = None
    tuner: Tuner | None = None  # then `spec` is only the outline of its trials


@dataclass(frozen=True)
class Placement:
    """Where runs execute, and where their curves go. None of it is part of a run's id."""

    gpu: int | None = None
    cpu: bool = False
    threads: int | None = None
    tensorboard: Path | None = None


@dataclass(frozen=True)
class Run:
    """A finished run, which can stand wherever its path can. `skipped` says that it was finished before."""

    path: Path
    result: RunResult
    skipped: bool = False
    plugins: Plugins = field(default=(), compare=False)  # as the caller named them

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        result = self.result
        return f"<Run {self.path}: {result.metric} {result.val:.4g} on val, {result.test:.4g} on test>"

    @property
    def history(self) -> list[Epoch]:
        return RunFolder(self.path).history()

    def summary(self) -> dict[str, object]:
        keys = [
            "params",
            "epochs",
            "best_epoch",
            "metric",
            "positive",
            "val",
            "test",
            "test_last_epoch",
            "test_details",
            "seconds_per_epoch",
            "weights_id",
            "caveats",
        ]
        place = {"path": str(self.path), "seed": self.result.spec.seed, "fold": self.result.spec.fold}
        return place | {key: getattr(self.result, key) for key in keys} | {"skipped": self.skipped}


def train_task(task: RunTask, folder: RunFolder, placement: Placement) -> None:
    from gnnkit.training.run import execute
    from gnnkit.training.runtime import choose_device

    device = choose_device(placement.gpu, placement.cpu)
    execute(
        task.spec,
        folder,
        task.dataset,
        device,
        placement.threads,
        task.plugins,
        task.init_from,
        task.tag,
        placement.tensorboard,
    )
