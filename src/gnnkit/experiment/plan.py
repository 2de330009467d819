"""Turns a request into run specs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml
from gnnkit.core.folders import PathLike
from gnnkit.core.names import choose, normalise
from gnnkit.core.settings import flatten
from gnnkit.core.spec import DatasetRef, RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import find_model
from gnnkit.recipes.resolve import resolve

DEFAULT_SEED = 41
PROTOCOLS = ("fixed", "k-fold")


def plan_runs(
    model: str,
    dataset: Dataset,
    *,
    seeds: Sequence[int] = (DEFAULT_SEED,),
    epochs: int | None = None,
    params: str | int | None = None,
    recipe: str | None = None,
    protocol: str | None = None,
    backend: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> list[RunSpec]:
    """A spec for each seed and fold. It needs no torch."""
    if not seeds or len(set(seeds)) < len(seeds) or min(seeds) < 0:
        raise InputError(f"seeds must be distinct whole numbers from 0, not {list(seeds)}")
    entry = find_model(model)
    given = flatten(settings or {})
    for key, flag, value in (("train.epochs", "--epochs", epochs), ("train.backend", "--backend", backend)):
        if value is not None and given.setdefault(key, value) != value:
            raise InputError(f"{flag} {value} contradicts {key} = {given[key]}")
    from_file = flatten(read_toml(Path(config))) if config else {}
    if params is not None:
        from_file.pop("model.width", None)
    if "model.width" in given:
        from_file.pop("model.params", None)
    try:
        resolved = resolve(entry, dataset, recipe=recipe, params=params, overrides=from_file | given)
    except InputError as error:
        blamed = [key for key in from_file if key not in given and normalise(key) in normalise(error.cause)]
        raise InputError(error.cause, path=config if blamed else error.path) from error

    protocol = choose(protocol or ("k-fold" if dataset.folds > 1 else "fixed"), PROTOCOLS, "protocol")
    if protocol == "k-fold" and dataset.folds == 1:
        raise InputError(f"{dataset.name} has one fixed split, so it has no folds for k-fold")
    return [
        RunSpec(
            dataset=DatasetRef(dataset.name, dataset.content_id, tuple(dataset.notes)),
            model=entry.ref,
            settings=resolved.settings,
            seed=seed,
            fold=fold,
            protocol=protocol,
            recipe=resolved.recipe,
            changes=resolved.changes,
            published=resolved.published,
        )
        for seed in seeds
        for fold in range(dataset.folds if protocol == "k-fold" else 1)
    ]
