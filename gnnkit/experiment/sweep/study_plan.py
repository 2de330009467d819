"""From a study to the runs that it asks for."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

from msgspec.structs import replace as changed

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.names import normalise, suggest
from gnnkit.core.progress import log
from gnnkit.core.spec import RunSpec
from gnnkit.core.text import counted
from gnnkit.data.catalog import load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.store import DatasetNotFound, list_versions, load_dataset
from gnnkit.datasets.generation.generate import ensure_dataset
from gnnkit.datasets.generation.quick import quick_form
from gnnkit.experiment.plan import check_seeds, choose_protocol, plan_runs
from gnnkit.experiment.runner import RunTask
from gnnkit.experiment.search import Grid, grid_points
from gnnkit.experiment.sweep.study import Part, Study
from gnnkit.experiment.tuning.fitting import fit_space
from gnnkit.experiment.tuning.space import read_axis
from gnnkit.experiment.tuning.tuner import Tuner
from gnnkit.plugins.shelf import Shelf, beside
from gnnkit.recipes.catalog import ModelEntry, find_model
from gnnkit.recipes.resolve import Recipe, parse_budget

_EPOCHS = "train.epochs"
_QUICK_EPOCHS = 2


@dataclass(frozen=True)
class Point:
    """One choice from the grid, and its run for each seed and fold; or its search in each fold."""

    values: dict[str, Any]
    tasks: list[RunTask]


@dataclass(frozen=True)
class Cell:
    """One model on one dataset. Where that is not generated yet, `stored` is None and there are no tasks."""

    part: Part
    dataset: str
    stored: Dataset | None
    model: str
    points: list[Point] = field(default_factory=list)

    @property
    def tasks(self) -> list[RunTask]:
        return [task for point in self.points for task in point.tasks]

    def blaming(self) -> AbstractContextManager[None]:
        """Gives an error the line of the setting that it is about, or else that of the model."""
        part = self.part
        options = "seeds", "params", "protocol", part.recipe or "recipe"
        return part.text.blaming(self.model, *part.space, *part.grid, *part.set, *options)


def plan_study(
    study: Study,
    data_dir: PathLike | None,
    catalog: PathLike | None,
    *,
    generating: bool,
    quick: bool = False,
) -> list[Cell]:
    """Every name is checked before a missing dataset is generated, which only `generating` allows."""
    entries: dict[str, ModelEntry] = {}
    datasets: dict[str, Dataset | None] = {}
    for part in study.parts:
        for model in (name for name in part.models if name not in entries):
            with part.text.blaming(model):
                entries[model] = find_model(beside(study.path.parent, model))
        for name in (name for name in part.datasets if name not in datasets):
            with part.text.blaming(name):
                datasets[name] = _stored(name, data_dir, catalog)
    for name, stored in datasets.items():
        if quick:
            stored = datasets[name] = quick_form(name, stored, data_dir, catalog, making=generating)
        elif generating and stored is None:
            stored = datasets[name] = ensure_dataset(name, data_dir=data_dir, catalog=catalog)
        log.info("Dataset: %s", f"{name}, which is not generated yet" if stored is None else stored.label)
    cells = [
        Cell(_quick(part, entries[model]) if quick else part, dataset, datasets[dataset], model)
        for part in study.parts
        for dataset, model in product(part.datasets, part.models)
    ]
    shelf = Shelf(study.path.parent)
    for cell in cells:
        with cell.blaming():
            cell.points.extend(_points(cell, entries[cell.model], shelf))
    return cells


def _stored(name: str, data_dir: PathLike | None, catalog: PathLike | None) -> Dataset | None:
    try:
        return load_dataset(name, data_dir=data_dir)
    except DatasetNotFound as missing:
        entries = load_catalog(catalog)
        if normalise(name) in entries:
            return None
        if "@" in name:
            raise
        known = {*entries, *(dataset.name for dataset in list_versions(data_dir))}
        raise InputError(f"unknown dataset {name!r}. {suggest(name, known)}") from missing


def _quick(part: Part, model: ModelEntry) -> Part:
    """One seed and few epochs. A grid keeps its rows, but a search only two of its trials."""
    fixed = {key: value for key, value in part.set.items() if normalise(key) != _EPOCHS}
    grid = {key: values for key, values in part.grid.items() if normalise(key) != _EPOCHS}
    if normalise(part.protocol or "") == "nested":
        searched = next((key for key, values in grid.items() if len(values) > 1), None)
        grid = {key: values[: 2 if key == searched else 1] for key, values in grid.items()}
    epochs = {} if model.fixes(_EPOCHS) else {_EPOCHS: _QUICK_EPOCHS}
    space = {key: axis for key, axis in part.space.items() if normalise(key) != _EPOCHS}
    search = part.search and replace(part.search, trials=min(part.search.trials, 2))
    return replace(part, seeds=part.seeds[:1], set=fixed | epochs, grid=grid, space=space, search=search)


def _points(cell: Cell, model: ModelEntry, shelf: Shelf) -> list[Point]:
    """The nested protocol searches the grid itself, in each fold. Elsewhere each point is a row."""
    part, dataset = cell.part, cell.stored
    if part.search and dataset is not None:
        part = replace(part, protocol=_protocol_of_search(part, dataset))
    nested = normalise(part.protocol or "") == "nested"
    points = [Point(values, []) for values in grid_points({} if nested else part.grid)]
    if dataset is None:
        return points
    for point in points:
        plan = partial(plan_runs, model, dataset, params=part.params, recipe=part.recipe, shelf=shelf)
        settings, grid, tuner = part.set | point.values, part.grid if nested else {}, None
        if part.search:
            tuner = _tuner(part, plan, settings, grid, Recipe(model, dataset, part.recipe))
            outline = tuner.outline(part.seeds, part.params and parse_budget(part.params))
            folds = dataset.folds if nested else 1
            specs = [changed(outline, protocol=part.protocol, fold=k, folds=folds) for k in range(folds)]
        else:
            specs = plan(seeds=part.seeds, protocol=part.protocol, settings=settings, grid=grid)
        plugins = model.plugins + shelf.plugins
        point.tasks.extend(
            RunTask(changed(spec, label=part.label), dataset, plugins, tuner=tuner) for spec in specs
        )
    return points


def _protocol_of_search(part: Part, dataset: Dataset) -> str:
    protocol = choose_protocol(part.protocol or ("nested" if dataset.folds > 1 else None), dataset)
    if protocol not in ("fixed", "nested"):
        cause = f"under {protocol}, a search would score its trials on test data of {dataset.name}"
        raise InputError(f'{cause}; use protocol = "nested"', about="protocol")
    return protocol


def _tuner(
    part: Part, plan: Callable[..., list[RunSpec]], settings: dict[str, Any], grid: Grid, recipe: Recipe
) -> Tuner:
    """The lists of `grid` join the space."""
    assert part.search is not None
    check_seeds(part.seeds)
    for key in grid.keys() & part.space.keys():
        raise InputError(f"{key} is under both [grid] and [search.space]; give it once", about=key)
    space = fit_space(
        part.space | {key: read_axis(key, values) for key, values in grid.items()},
        part.default_space,
        settings,
        recipe.settings,
        lambda point: plan(protocol="fixed", settings=settings | point)[0],
    )
    tuner = Tuner(part.search, space)
    if tuner.count < part.search.trials:
        names = recipe.model.name, recipe.dataset.name, counted(tuner.count, "point"), part.search.trials
        log.warning("The space of %s on %s has only %s, so it gets fewer than %d trials.", *names)
    return tuner


def distinct_tasks(cells: Sequence[Cell]) -> list[RunTask]:
    """Parts may overlap, and a run or a search that two of them ask for is still one."""
    labels: dict[str, str] = {}
    tasks: dict[str, RunTask] = {}
    for cell in cells:
        for task in cell.tasks:
            spec, before = task.spec, tasks.get(task.spec.run_id, task).spec
            if spec.label and labels.setdefault(spec.row_id, spec.label) != spec.label:
                cause = f"this part has the same runs as the one labelled {labels[spec.row_id]!r}"
                raise cell.part.text.error(cause, "label")
            if spec.search and before.search:
                seeds = tuple(dict.fromkeys(before.search.seeds + spec.search.seeds))
                spec = changed(spec, search=changed(spec.search, seeds=seeds))
            tasks[spec.run_id] = replace(task, spec=spec)
    return [
        replace(each, spec=changed(each.spec, label=labels.get(each.spec.row_id))) for each in tasks.values()
    ]
