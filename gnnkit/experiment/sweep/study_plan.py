"""From a study to the runs that it asks for."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.names import normalise, suggest
from gnnkit.core.progress import log
from gnnkit.data.catalog import load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.store import DatasetNotFound, list_versions, load_dataset
from gnnkit.datasets.generation.generate import ensure_dataset
from gnnkit.datasets.generation.quick import quick_form
from gnnkit.experiment.plan import plan_runs
from gnnkit.experiment.runner import RunTask
from gnnkit.experiment.search import grid_points
from gnnkit.experiment.sweep.study import Part, Study
from gnnkit.recipes.catalog import ModelEntry, find_model

_EPOCHS = "train.epochs"
_QUICK_EPOCHS = 2


@dataclass(frozen=True)
class Point:
    """One choice from the grid, and its run for each seed and fold."""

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
        return part.text.blaming(self.model, *part.grid, *part.set, *options)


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
                entries[model] = find_model(_beside(study.path, model))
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
    for cell in cells:
        with cell.blaming():
            cell.points.extend(_points(cell, entries[cell.model]))
    return cells


def _beside(study: Path, model: str) -> str:
    """A plug-in's file is looked for beside the study first."""
    file, _, class_name = model.rpartition(":")
    return f"{study.parent / file}:{class_name}" if file and (study.parent / file).is_file() else model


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
    """One seed and few epochs. A grid keeps its rows, but a nested search only two of its candidates."""
    fixed = {key: value for key, value in part.set.items() if normalise(key) != _EPOCHS}
    grid = {key: values for key, values in part.grid.items() if normalise(key) != _EPOCHS}
    if normalise(part.protocol or "") == "nested":
        searched = next((key for key, values in grid.items() if len(values) > 1), None)
        grid = {key: values[: 2 if key == searched else 1] for key, values in grid.items()}
    epochs = {} if model.fixes(_EPOCHS) else {_EPOCHS: _QUICK_EPOCHS}
    return replace(part, seeds=part.seeds[:1], set=fixed | epochs, grid=grid)


def _points(cell: Cell, model: ModelEntry) -> list[Point]:
    """The nested protocol searches the grid itself, in each fold. Elsewhere each point is a row."""
    part, nested = cell.part, normalise(cell.part.protocol or "") == "nested"
    points = [Point(values, []) for values in grid_points({} if nested else part.grid)]
    if cell.stored is None:
        return points
    for point in points:
        specs = plan_runs(
            model,
            cell.stored,
            seeds=part.seeds,
            params=part.params,
            recipe=part.recipe,
            protocol=part.protocol,
            settings=part.set | point.values,
            grid=part.grid if nested else None,
        )
        point.tasks.extend(RunTask(spec, cell.stored, model.plugins) for spec in specs)
    return points
