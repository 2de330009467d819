"""Several 0/1 targets of which each row has just one, read as the one class that they spell.

Scored label by label, naming no class at all would be mostly right.
"""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np

from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import MISSING_CLASS, Field, Schema, numbered

_ON = {"1", "true", "yes"}
_OFF = {"0", "-1", "false", "no"}


def one_hot_target(schema: Schema, labels: Iterable[tuple[GraphRecord, Array | bool]]) -> Field | None:
    """`labels` has each graph, and which of its rows are in no part: those may be all zeros.

    It stops at the first row that is not one-hot, so true multi-label data is not read twice.
    """
    if len(schema.targets) != 1 or not may_be_one_hot(target := schema.targets[0]):
        return None
    labelled, on = False, _on_classes(target)
    for record, unused in labels:
        rows = np.reshape(record.fields(target.level)[target.name], (-1, target.width))
        ones = (rows == on).sum(axis=1)
        if not ((ones == 1) | ((ones == 0) & unused) | (rows == MISSING_CLASS).all(axis=1)).all():
            return None
        labelled = labelled or bool(ones.any())
    return target if labelled else None


def may_be_one_hot(target: Field) -> bool:
    """In a short file, a column may be all off or all on."""
    columns = [list(map(str.casefold, classes)) for classes in target.vocabulary or ()]
    are_marks = all(len(names) == bool(_ON & {*names}) + bool(_OFF & {*names}) for names in columns)
    return target.role == "target" and len(columns) > 1 and are_marks


def _on_classes(target: Field) -> list[int]:
    """Each column's class that means on, or a number that is no class."""
    return [
        next((at for at, name in enumerate(names) if name.casefold() in _ON), len(names))
        for names in target.vocabulary or ()
    ]


def merged_field(target: Field) -> Field:
    classes = (target.columns,) if target.columns else numbered(target.width)
    return msgspec.structs.replace(target, shape=(), vocabulary=classes, columns=None, positive=None)


def merged_schema(schema: Schema, target: Field) -> Schema:
    fields = tuple(merged_field(field) if field == target else field for field in schema.fields)
    return msgspec.structs.replace(schema, fields=fields, metric="accuracy")


def merged_record(record: GraphRecord, target: Field) -> GraphRecord:
    on = np.asarray(record.fields(target.level)[target.name]) == _on_classes(target)
    classes = np.where(on.any(axis=-1), on.argmax(axis=-1), MISSING_CLASS)
    return replace(record, **{target.level: {**record.fields(target.level), target.name: classes}})  # type: ignore[arg-type]


def describe_merge(target: Field) -> str:
    return f"The {target.width} {target.level} targets are one-hot, and are read as the classes of one target"
