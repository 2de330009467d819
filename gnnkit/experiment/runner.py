"""Runs one spec in this process, unless it is finished already."""

from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, RunResult
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset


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


def finished_run(folder: RunFolder) -> Run | None:
    """The run, if it is finished and its checkpoints are whole. It needs no torch."""
    if not folder.finished:
        return None
    result = folder.result()
    folder.verify_checkpoints(result)
    return Run(folder.path, result, skipped=True)


def run_spec(
    spec: RunSpec, dataset: Dataset, runs_dir: Path, placement: Placement, plugin: str | None = None
) -> Run:
    """`plugin` is the user's `--model`, where the spec is for a plug-in."""
    folder = RunFolder.of(spec, runs_dir)
    if run := finished_run(folder):
        log.info("Skipping %s, which is finished", folder.path)
        return run
    if plugin and not folder.info_file.exists():
        from gnnkit.experiment.first_batch import Trials

        Trials(placement.gpu, placement.cpu).take(spec, dataset, plugin)
    return train_spec(spec, dataset, folder, placement, plugin)


def train_spec(
    spec: RunSpec, dataset: Dataset, folder: RunFolder, placement: Placement, plugin: str | None
) -> Run:
    from gnnkit.training.run import execute
    from gnnkit.training.runtime import choose_device

    device = choose_device(placement.gpu, placement.cpu)
    return Run(folder.path, execute(spec, folder, dataset, device, placement.threads, plugin))
