"""`gnnkit.train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.folders import PathLike, runs_folder
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.data.dataset import Dataset
from gnnkit.datasets.generation.generate import ensure_dataset
from gnnkit.executors import Resources, make_executor
from gnnkit.executors.workers import available_cores
from gnnkit.experiment.plan import DEFAULT_SEED, plan_runs
from gnnkit.experiment.runner import Placement, Run, RunTask
from gnnkit.experiment.scheduler import carry_out, failures, try_models
from gnnkit.experiment.starting_point import StartingPoint
from gnnkit.files.tensorboard import logs_folder
from gnnkit.plugins.finding import plugins_in
from gnnkit.plugins.kept import keep_plugins, why_stale
from gnnkit.plugins.shelf import Shelf
from gnnkit.recipes.catalog import find_model
from gnnkit.recipes.caveats import caveats


class SomeRunsFailed(RunFailed):
    """Raised once every run has had its turn. `runs` are those that finished."""

    def __init__(self, failures: list[str], runs: list[Run]) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.runs = failures, runs


def open_dataset(
    dataset: str | Dataset, data_dir: PathLike | None, catalog: PathLike | None = None
) -> Dataset:
    """Load or generate it, and say which version was taken."""
    if not isinstance(dataset, Dataset):
        dataset = ensure_dataset(dataset, data_dir=data_dir, catalog=Path(catalog) if catalog else None)
    log.info("Dataset: %s", dataset.label)
    return dataset


def train(
    model: str | type,
    dataset: str | Dataset,
    *,
    seed: int | None = None,
    seeds: Sequence[int] | None = None,
    epochs: int | None = None,
    params: str | int | None = None,
    recipe: str | None = None,
    protocol: str | None = None,
    backend: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    init_from: PathLike | None = None,
    tag: str | None = None,
    gpu: int | None = None,
    cpu: bool = False,
    threads: int | None = None,
    jobs: int = 1,
    tensorboard: PathLike | None = None,
    data_dir: PathLike | None = None,
    runs_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> list[Run]:
    """Train a run for each seed and fold. A finished run is skipped, and a stopped one resumes.

    Under the nested protocol, `grid` holds the candidates, and only the final runs are returned.
    `init_from` is a run whose weights they start with. `tag` labels them, finished ones too, and is in no id.
    `tensorboard` names a folder that gets their curves as they train.
    """
    from gnnkit.training.runtime import choose_device

    if seed is not None and seeds is not None:
        raise InputError("give --seed or --seeds, not both")
    shared_out = max(available_cores() // max(jobs, 1), 1)
    resources = Resources(jobs, shared_out if threads is None else threads, gpus=gpu is None and not cpu)
    # These come first, so that a slip is not found only after a dataset has been generated.
    entry, device = find_model(model), choose_device(gpu, cpu)
    logs = None if tensorboard is None else logs_folder(tensorboard)
    start = None if init_from is None else StartingPoint.at(init_from, entry)
    dataset, root = open_dataset(dataset, data_dir, catalog), runs_folder(runs_dir)
    shelf = Shelf()
    specs = plan_runs(
        entry,
        dataset,
        seeds=[DEFAULT_SEED if seed is None else seed] if seeds is None else seeds,
        epochs=epochs,
        params=params,
        recipe=recipe,
        protocol=protocol,
        backend=backend,
        config=config,
        settings=settings,
        grid=grid,
        inherited=start.settings_on(dataset) if start else {},
        shelf=shelf,
    )
    plugins = entry.plugins + shelf.plugins
    if start:
        start.require_its_code(specs[0])
        start.warn_of_leaks(specs, dataset, data_dir)
    log.info("Device: %s", device)
    for caveat in caveats(specs[0].settings):
        log.warning("%s", caveat)
    tasks = [
        RunTask(spec, dataset, plugins, start.run.path.absolute() if start else None, tag) for spec in specs
    ]
    executor = make_executor("local", resources, root) if jobs > 1 else None
    placement = Placement(gpu, cpu, resources.threads if executor else threads, logs)
    if executor or plugins:  # else the run itself raises the slip, and the data is read only once
        try_models(tasks, root, placement)
    outcomes = carry_out(tasks, root, executor, placement)
    for each in outcomes:
        if each.state == "skipped":
            _refresh(RunFolder(each.path), tasks[0])
    runs = [
        Run(each.path, RunFolder(each.path).result(), each.state == "skipped", tasks[0].plugins)
        for each in outcomes
        if each.state in ("trained", "skipped") and not each.spec.is_selection
    ]
    if failed := failures(outcomes, root):
        raise SomeRunsFailed(failed, runs)
    return runs


def _refresh(finished: RunFolder, task: RunTask) -> None:
    """It takes the new tag; and where its plug-ins' files have only moved, it is no longer stale."""
    if task.tag is not None:
        finished.set_tag(task.tag)
    if task.plugins and why_stale(finished):
        keep_plugins(finished, plugins_in(finished.record().spec, task.plugins))
