"""`gnnkit.train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.folders import PathLike, runs_folder
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.datasets.generation.generate import ensure_dataset
from gnnkit.experiment.plan import DEFAULT_SEED, plan_runs
from gnnkit.experiment.protocols import is_settled, known_specs, undecided_folds
from gnnkit.experiment.runner import Placement, Run, run_spec
from gnnkit.plugins.finding import find_plugin, pinned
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
    log.info("Dataset: %s@%s", dataset.name, short(dataset.content_id))
    return dataset


def train(
    model: str,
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
    gpu: int | None = None,
    cpu: bool = False,
    threads: int | None = None,
    jobs: int = 1,
    data_dir: PathLike | None = None,
    runs_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> list[Run]:
    """Train a run for each seed and fold. A finished run is skipped, and a stopped one resumes.

    Under the nested protocol, `grid` holds the candidates, and only the final runs are returned.
    """
    from gnnkit.training.runtime import choose_device

    if seed is not None and seeds is not None:
        raise InputError("give --seed or --seeds, not both")
    for flag, count in {"--threads": threads, "--jobs": jobs}.items():
        if count is not None and count < 1:
            raise InputError(f"{flag} must be at least 1, not {count}")
    # These two come first, so that a slip is not found only after a dataset has been generated.
    plugin = model if find_model(model).source_id else None
    device = choose_device(gpu, cpu)
    with pinned(find_plugin(plugin) if plugin else None):
        dataset = open_dataset(dataset, data_dir, catalog)
        specs = plan_runs(
            model,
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
        )
        log.info("Device: %s", device)
        for caveat in caveats(specs[0].settings):
            log.warning("%s", caveat)
        where = dataset, runs_folder(runs_dir), Placement(gpu, cpu, threads), plugin
        if jobs > 1:
            from gnnkit.experiment.parallel_runs import train_side_by_side

            runs, failures = train_side_by_side(specs, *where, jobs)
        else:
            runs, failures = _train_in_turn(specs, *where)
    if failures:
        raise SomeRunsFailed(failures, runs)
    return runs


def _train_in_turn(
    planned: list[RunSpec], dataset: Dataset, runs_dir: Path, placement: Placement, plugin: str | None
) -> tuple[list[Run], list[str]]:
    runs, failures = [], []
    for spec in planned:
        if spec.is_selection and not is_settled(spec, runs_dir):
            try:
                run_spec(spec, dataset, runs_dir, placement, plugin)
            except RunFailed as error:
                if is_settled(spec, runs_dir):
                    log.warning("%s; this candidate loses", error)
                else:
                    failures.append(str(error))
    failures += undecided_folds(planned, runs_dir)
    for spec in known_specs(planned, runs_dir):
        if not spec.is_selection:
            try:
                runs.append(run_spec(spec, dataset, runs_dir, placement, plugin))
            except RunFailed as error:
                failures.append(str(error))
    return runs, failures
