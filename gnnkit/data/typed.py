"""Nodes and edges of several types, held as one graph.

The categorical input `type` says which each row is. A field of one type still has a row for every node, or
edge, so batching, sampling and every layer need to know nothing of types.
"""

from collections.abc import Sequence

import numpy as np

from gnnkit.data.records import Array, Fields
from gnnkit.data.schema import MISSING_CLASS, Field, Level, Schema

TYPE = "type"


def type_field(level: Level, names: Sequence[str]) -> Field:
    return Field(TYPE, level, "input", "int64", vocabulary=(tuple(names),), traits=("types",))


def type_names(schema: Schema, level: Level) -> tuple[str, ...]:
    """Empty where that level has no types."""
    return next((f.vocabulary[0] for f in schema.at(level) if f.holds_types and f.vocabulary), ())


def own_rows(field: Field, fields: Fields) -> Array | slice:
    """The rows that hold the field's values, given the arrays of its level."""
    return slice(None) if field.of_type is None else fields[TYPE] == field.of_type


def spread(field: Field, values: Array, rows: Array) -> Array:
    """`values` in the masked `rows`. The others get a missing target, or else zeros or empty text."""
    if field.dtype == "str":
        filler: object = ""
    else:
        filler = 0 if field.role != "target" else MISSING_CLASS if field.vocabulary else np.nan
    whole = np.full((len(rows), *field.shape), filler, object if field.dtype == "str" else values.dtype)
    whole[rows] = values.reshape(len(values), *field.shape)
    return whole
