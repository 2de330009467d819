"""Derived features: inputs that follow from a graph's edges, asked for as `name` or `name:N`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
from numpy.typing import ArrayLike

from gnnkit.core.calls import names_code
from gnnkit.core.errors import InputError
from gnnkit.core.lazy import LazyTable
from gnnkit.core.names import choose, normalise
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field, Schema, Trait
from gnnkit.features._side_files import SideFiles
from gnnkit.features.feature import Feature

LARGEST_ARGUMENT = 10_000

# A function that makes each feature. One that takes a whole number has a name for it after the colon.
FEATURES: LazyTable[Callable[..., Feature]] = LazyTable(
    {
        "degree": "gnnkit.features.degree:raw",
        "degree-one-hot:CAP": "gnnkit.features.degree:one_hot",
        "edge-walk:K": "gnnkit.features.edge_walk:feature",
        "laplacian:K": "gnnkit.features.laplacian:feature",
        "overlap": "gnnkit.features.overlap:feature",
        "spectrum:K": "gnnkit.features.spectrum:feature",
        "walk:K": "gnnkit.features.walk:feature",
    }
)
# A dataset's own node input of such a name has these traits, because stored checkpoints' weights follow them.
_IMPLIED: dict[str, tuple[Trait, ...]] = {
    "laplacian": ("positional",),
    "walk": ("positional", "unevenly-scaled"),
}


def find_feature(request: str) -> Feature:
    spelled, colon, argument = request.partition(":")
    forms = {form.partition(":")[0]: form for form in FEATURES}
    name = choose(spelled, forms, "derived feature")
    if forms[name] == name:
        if colon:
            raise InputError(f"the feature {name} takes no argument, so write {name!r}, not {request!r}")
        return FEATURES[name]()
    if not (re.fullmatch(r"[0-9]{1,9}", argument.strip()) and 1 <= int(argument) <= LARGEST_ARGUMENT):
        raise InputError(
            f"the feature {request!r} must be {forms[name]}, with a whole number from 1 to "
            f"{LARGEST_ARGUMENT}, such as {name}:8"
        )
    return FEATURES[forms[name]](int(argument))


def is_users_feature(request: str) -> bool:
    built_in = {form.partition(":")[0] for form in FEATURES}
    return names_code(request) and normalise(request.partition(":")[0]) not in built_in


def parse_features(requests: Sequence[str]) -> list[Feature]:
    """The built-in ones. Users' encodings are the business of `gnnkit.preprocessing`."""
    features = [find_feature(request) for request in requests if not is_users_feature(request)]
    names = [feature.field.name for feature in features]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"data.features names {name} twice", about="data.features")
    return features


def with_feature_fields(schema: Schema, requests: Sequence[str]) -> Schema:
    """The schema with an input for each request, after its own fields."""
    added = tuple(feature.field for feature in parse_features(requests))
    for field in added:
        if any(field.name == held.name for held in schema.at(field.level)):
            raise InputError(f"the dataset already has a {field.level} field named {field.name!r}")
    return msgspec.structs.replace(schema, fields=schema.fields + added)


def with_traits(schema: Schema, requests: Sequence[str]) -> Schema:
    """The schema that a network is built on. Checkpoints hold the one without the features' traits."""
    traits = {f: _IMPLIED.get(f.name, ()) for f in schema.at("node", "input") if not f.traits}
    traits |= {feature.field: feature.traits for feature in parse_features(requests)}
    fields = (msgspec.structs.replace(f, traits=traits.get(f, f.traits)) for f in schema.fields)
    return msgspec.structs.replace(schema, fields=tuple(fields))


def computed_features(graphs: GraphColumns, requests: Sequence[str]) -> GraphColumns:
    """`graphs` with the features, computed now."""
    for feature in parse_features(requests):
        graphs = _with_field(graphs, feature.field, feature.values(graphs))
    return graphs


def stored_features(
    dataset: Dataset, requests: Sequence[str], graphs: GraphColumns, indices: ArrayLike | None = None
) -> GraphColumns:
    """`graphs`, which have the rows of `dataset.read(indices)`, with the features from side files."""
    for feature in parse_features(requests):
        graphs = _with_field(graphs, feature.field, SideFiles(dataset, feature).values_for(graphs, indices))
    return graphs


def _with_field(graphs: GraphColumns, field: Field, values: Array) -> GraphColumns:
    fields = {**graphs.fields(field.level), field.name: values}
    return replace(graphs, **{field.level: fields})  # type: ignore[arg-type]
