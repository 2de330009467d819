"""Turns a request into run specs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml
from gnnkit.core.folders import PathLike
from gnnkit.core.ids import id_of
from gnnkit.core.names import at_fault, choose, normalise
from gnnkit.core.settings import flatten
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, DatasetRef, RunSpec, Search, Settings
from gnnkit.data.dataset import Dataset
from gnnkit.experiment.protocols import PROTOCOLS
from gnnkit.experiment.search import Grid, check_axis, grid_points, searched_key
from gnnkit.plugins.shelf import Shelf
from gnnkit.recipes.catalog import ModelEntry, find_model
from gnnkit.recipes.resolve import Recipe, Resolved, canonical_key

DEFAULT_SEED = 41
DEFAULT_GRID = {"optim.lr": [1e-2, 1e-3, 1e-4]}

Values = Mapping[str, Any]

_NOTHING: Values = {}
_FLAGGED = ("train.epochs", "train.backend", "model.params", "model.width")


def plan_runs(
    model: str | ModelEntry,
    dataset: Dataset,
    *,
    seeds: Sequence[int] = (DEFAULT_SEED,),
    epochs: int | None = None,
    params: str | int | None = None,
    recipe: str | None = None,
    protocol: str | None = None,
    backend: str | None = None,
    config: PathLike | None = None,
    settings: Values | None = None,
    grid: Grid | None = None,
    inherited: Values = _NOTHING,
    shelf: Shelf | None = None,
) -> list[RunSpec]:
    """A spec for each seed and fold; under `nested`, for each candidate of the grid too. It needs no torch.

    `inherited` settings lie between the recipe and the user's. `protocols.next_specs` says what follows.
    `shelf` receives the users' functions that the settings name, which the runs then need.
    """
    check_seeds(seeds)
    entry = find_model(model) if isinstance(model, str) else model
    protocol = choose_protocol(protocol, dataset)
    given = _flat(settings)
    for key, flag, value in (("train.epochs", "--epochs", epochs), ("train.backend", "--backend", backend)):
        if value is not None and given.setdefault(key, value) != value:
            raise InputError(f"{flag} {value} contradicts {key} = {given[key]}")
    from_file = _flat(read_toml(Path(config)) if config else None)
    in_file = {key.removeprefix("grid."): from_file.pop(key) for key in list(from_file) if key[:5] == "grid."}
    grid = _flat(in_file) | _flat(grid)
    if grid and protocol != "nested":
        raise InputError(f"a grid has no effect under {protocol}; add --protocol nested")
    from_file = {**inherited, **from_file}
    if params is not None:
        from_file.pop("model.width", None)
    if params is not None or "model.width" in given or "model.width" in grid:
        from_file.pop("model.params", None)
    base = Recipe(entry, dataset, recipe, shelf)

    def resolved(*, below: Values = _NOTHING, above: Values = _NOTHING) -> Resolved:
        """The user's settings, laid over `below` and under `above`."""
        try:
            return base.for_training({**below, **from_file, **given, **above}, params)
        except InputError as error:
            if at_fault(error, from_file.keys() - given.keys() - above.keys() | in_file.keys()):
                raise InputError(error.cause, path=config) from error
            raise

    if protocol == "nested":
        taken = {canonical_key(key, base.settings) for key in (given if grid else from_file | given)}
        axes = _nested_axes(grid or _default_grid(entry, taken), taken, base.settings)
        candidates = [resolved(above=point) for point in grid_points(axes)]
    elif protocol == BEST_AVERAGED_EPOCH:
        candidates = [_with_equal_curves(resolved, entry, base.settings)]
    else:
        candidates = [resolved()]
    if protocol != choose_protocol(None, dataset):
        candidates = [replace(each, published=None) for each in candidates]

    folds = 1 if protocol == "fixed" else dataset.folds
    searches = {seed: _search(candidates, seed) for seed in seeds if protocol == "nested"}
    return [
        RunSpec(
            dataset=DatasetRef(dataset.name, dataset.content_id, tuple(dataset.notes)),
            model=candidate.model.ref,
            settings=candidate.settings,
            seed=seed,
            fold=fold,
            protocol=protocol,
            recipe=base.name,
            changes=candidate.changes,
            departures=candidate.departures,
            published=candidate.published,
            folds=folds,
            search=msgspec.structs.replace(searches[seed], trial=number) if searches else None,
        )
        for seed, fold, (number, candidate) in product(seeds, range(folds), enumerate(candidates, 1))
    ]


def check_seeds(seeds: Sequence[int]) -> None:
    if not seeds or len(set(seeds)) < len(seeds) or min(seeds) < 0:
        raise InputError(f"seeds must be distinct whole numbers from 0, not {list(seeds)}", about="seeds")


def _flat(table: Values | None) -> dict[str, Any]:
    """With one spelling for the settings that a flag can also give."""
    return {
        normalise(key) if normalise(key) in _FLAGGED else key: value
        for key, value in flatten(table or {}).items()
    }


def choose_protocol(name: str | None, dataset: Dataset) -> str:
    protocol = choose(name or ("k-fold" if dataset.folds > 1 else "fixed"), PROTOCOLS, "protocol")
    if protocol != "fixed" and dataset.folds == 1:
        raise InputError(
            f"{dataset.name} has one fixed split, so it has no folds for {protocol}", about="protocol"
        )
    return protocol


def _default_grid(model: ModelEntry, taken: set[str]) -> Grid:
    if {"optim", *DEFAULT_GRID} & {*model.fixed, *taken}:
        raise InputError("nested needs candidates to choose among: give --grid KEY=A,B", about="protocol")
    return DEFAULT_GRID


def _nested_axes(grid: Grid, taken: set[str], usual: Settings) -> Grid:
    """Axes are in name order, so that the order of the flags changes neither ids nor ties."""
    axes: dict[str, Sequence[Any]] = {}
    for name, values in grid.items():
        axes[searched_key(name, {*taken, *axes}, usual)] = values
        check_axis(name, values)
    return dict(sorted(axes.items()))


def _search(candidates: list[Resolved], seed: int) -> Search:
    ids = [id_of(each.settings.identity) for each in candidates]
    if len(set(ids)) < len(ids):
        raise InputError("two candidates of the grid have the same settings")
    flat = [each.settings.flat() for each in candidates]
    changes = {}
    for key in sorted({key for each in candidates for key in each.changes}):
        values = list({repr(each.get(key)): each.get(key) for each in flat}.values())
        changes[key] = values if len(values) > 1 else values[0]
    return Search(id_of(ids), seed, changes)


def _with_equal_curves(resolved: Callable[..., Resolved], model: ModelEntry, usual: Settings) -> Resolved:
    """GIN's timetable, in which nothing listens to the held-out fold, so all curves are equally long."""
    if {"optim", "train.epochs"} & set(model.fixed):
        raise InputError(
            f"{model.name} does not train in epochs, so {BEST_AVERAGED_EPOCH} has none to choose",
            about="protocol",
        )
    timetable: dict[str, Any] = {"train.epochs": 350, "train.batches_per_epoch": 50, "train.select": "last"}
    if usual.train.early_stop:
        timetable["train.early_stop"] = None
    if resolved().settings.optim.schedule == usual.optim.schedule == "plateau":
        timetable |= {"optim.schedule": "step", "optim.milestones": [50]}
    found = resolved(below=timetable)
    train, optim = found.settings.train, found.settings.optim
    listening = {
        "train.select": train.select != "last",
        "train.early_stop": train.early_stop,
        "optim.schedule": optim.schedule == "plateau",
    }
    for key, listens in listening.items():
        if listens:
            said = f"{key} = {found.settings.flat()[key]!r}"
            raise InputError(
                f"{said} needs a validation split, and {BEST_AVERAGED_EPOCH} has none", about=key
            )
    return found
