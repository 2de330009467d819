"""What encodings and a rewiring add to a schema. Nothing here needs the users' code."""

import numpy as np
from msgspec.structs import replace

from gnnkit.core.calls import Call
from gnnkit.core.errors import InputError
from gnnkit.core.spec import DataSettings
from gnnkit.data.schema import Field, Schema
from gnnkit.features.registry import is_users_feature, parse_features

ADDED = Field("added", "edge", "input", "uint8", vocabulary=(("stored", "added"),))
_NEW_CATEGORY = "(added edge)"


def with_field(schema: Schema, field: Field, maker: str) -> Schema:
    if any(held.key == field.key for held in schema.fields):
        raise InputError(f"{maker} adds the {field.level} field {field.name!r}, and there already is one")
    return replace(schema, fields=(*schema.fields, field))


def with_new_category(field: Field) -> Field:
    """So that a layer which reads only the edges' types cannot take a new edge for a stored one."""
    if not _is_edge_category(field):
        return field
    vocabulary = tuple((*names, _NEW_CATEGORY) for names in field.vocabulary or ())
    last = max(map(len, vocabulary)) - 1
    fits = np.dtype(field.dtype).kind in "iu" and last <= np.iinfo(field.dtype).max
    return replace(field, vocabulary=vocabulary, dtype=field.dtype if fits else "int64")


def as_stored(schema: Schema, settings: DataSettings) -> Schema:
    """A run's schema, without what was derived for it."""
    derived = {feature.field.key for feature in parse_features(settings.features)}
    derived |= {f"node.{Call.parse(each).name}" for each in settings.features if is_users_feature(each)}
    fields = [field for field in schema.fields if field.key not in derived]
    if settings.transform:
        fields = [_without_new_category(field) for field in fields if field != ADDED]
    return replace(schema, fields=tuple(fields))


def _without_new_category(field: Field) -> Field:
    if not _is_edge_category(field):
        return field
    return replace(field, vocabulary=tuple(names[:-1] for names in field.vocabulary or ()))


def _is_edge_category(field: Field) -> bool:
    return field.level == "edge" and field.role == "input" and bool(field.vocabulary)
