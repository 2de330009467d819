"""`train --jobs`: the seeds and folds of one model, several at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.executors import Resources, make_executor
from gnnkit.executors.workers import available_cores
from gnnkit.experiment.protocols import next_specs, undecided_folds
from gnnkit.experiment.runner import Placement, Run
from gnnkit.experiment.scheduler import RunTask, carry_out
from gnnkit.plugins.finding import find_plugin


def train_side_by_side(
    planned: Sequence[RunSpec],
    dataset: Dataset,
    runs_dir: Path,
    placement: Placement,
    plugin: str | None,
    jobs: int,
) -> tuple[list[Run], list[str]]:
    """The finished runs, and a sentence for each failure. Each run is as it is alone on as many threads.

    Unless the placement says otherwise, the cores and the GPUs are shared out among the jobs.
    """
    threads = placement.threads or max(available_cores() // max(jobs, 1), 1)
    resources = Resources(jobs, threads, gpus=placement.gpu is None and not placement.cpu)
    source = find_plugin(plugin) if plugin else None
    tasks = [RunTask(spec, dataset.path.absolute(), source) for spec in planned]
    if ready := next_specs(planned, runs_dir):
        from gnnkit.experiment.first_batch import Trials

        trials = Trials(placement.gpu, placement.cpu)
        for spec in {spec.config_id: spec for spec in ready}.values():
            trials.take(spec, dataset, plugin)
    executor = make_executor("local", resources, runs_dir)
    outcomes = carry_out(tasks, runs_dir, executor, replace(placement, threads=threads))
    runs = [
        Run(each.path, RunFolder(each.path).result(), skipped=each.state == "skipped")
        for each in outcomes
        if each.state in ("trained", "skipped") and not each.spec.is_selection
    ]
    failures = [f"{each.path}: {each.detail}" for each in outcomes if each.state == "failed"]
    return runs, failures + undecided_folds(planned, runs_dir)
