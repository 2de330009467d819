"""Derived features: inputs that follow from a graph's edges, asked for as `name` or `name:N`.

A feature is a module of this package, found by its name:

    VERSION = 1     # raised whenever the same graph starts to give other values
    ARGUMENT = "K"  # what the whole number after the colon is called; None if it takes none

    def field(steps: int) -> Field: ...
    def compute(graphs: GraphColumns, steps: int) -> Array: ...

Without an argument they are `field()` and `compute(graphs)`. `compute` returns a row for each node, or
edge, and a graph's rows must not depend on the graphs beside it.
"""

import importlib
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose, normalise
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field, Schema
from gnnkit.features._side_files import SideFiles

LARGEST_ARGUMENT = 10_000


@dataclass(frozen=True)
class Feature:
    name: str
    module: ModuleType
    arguments: tuple[int, ...]

    def __str__(self) -> str:
        return ":".join([self.name, *map(str, self.arguments)])

    @property
    def field(self) -> Field:
        return self.module.field(*self.arguments)

    def compute(self, graphs: GraphColumns) -> Array:
        return np.asarray(self.module.compute(graphs, *self.arguments), self.field.dtype)


def feature_names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [normalise(name) for name in modules if name != "registry" and not name.startswith("_")]


def parse_features(requests: Sequence[str]) -> list[Feature]:
    features = [_parse(request) for request in requests]
    names = [feature.name for feature in features]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"data.features names {name} twice", about="data.features")
    return features


def _parse(request: str) -> Feature:
    spelled, colon, argument = request.partition(":")
    name = choose(spelled, feature_names(), "derived feature")
    module = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
    if module.ARGUMENT is None:
        if colon:
            raise InputError(f"the feature {name} takes no argument, so write {name!r}, not {request!r}")
        return Feature(name, module, ())
    if not (re.fullmatch(r"[0-9]{1,9}", argument.strip()) and 1 <= int(argument) <= LARGEST_ARGUMENT):
        raise InputError(
            f"the feature {request!r} must be {name}:{module.ARGUMENT}, with a whole number from 1 to "
            f"{LARGEST_ARGUMENT}, such as {name}:8"
        )
    return Feature(name, module, (int(argument),))


def with_feature_fields(schema: Schema, requests: Sequence[str]) -> Schema:
    """The schema with an input for each request, after its own fields."""
    added = tuple(feature.field for feature in parse_features(requests))
    for field in added:
        if any(field.name == held.name for held in schema.at(field.level)):
            raise InputError(f"the dataset already has a {field.level} field named {field.name!r}")
    return msgspec.structs.replace(schema, fields=schema.fields + added)


def computed_features(graphs: GraphColumns, requests: Sequence[str]) -> GraphColumns:
    """`graphs` with the features, computed now."""
    for feature in parse_features(requests):
        graphs = _with_field(graphs, feature.field, feature.compute(graphs))
    return graphs


def stored_features(
    dataset: Dataset, requests: Sequence[str], graphs: GraphColumns, indices: ArrayLike | None = None
) -> GraphColumns:
    """`graphs`, which is `dataset.read(indices)`, with the features from the dataset's side files."""
    for feature in parse_features(requests):
        files = SideFiles(dataset, str(feature), feature.module.VERSION, feature.field, feature.compute)
        graphs = _with_field(graphs, feature.field, files.values_for(graphs, indices))
    return graphs


def _with_field(graphs: GraphColumns, field: Field, values: Array) -> GraphColumns:
    fields = {**graphs.fields(field.level), field.name: values}
    return replace(graphs, **{field.level: fields})  # type: ignore[arg-type]
