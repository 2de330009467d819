"""Which arrays of a DGL or PyG file are inputs and targets, by those libraries' conventions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.data.cells import MOST_CATEGORIES, category_name, category_reader, in_order
from gnnkit.data.precision import array_number_dtype
from gnnkit.data.records import PARTS, Array, GraphRecord
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Level, numbered
from gnnkit.datasets.user.common import SPLIT, Task
from gnnkit.datasets.user.saved.typed import arrays_at

MASKS = tuple(f"{part}_mask" for part in PARTS)

_INPUTS: dict[Level, tuple[str, ...]] = {
    "node": ("x", "feat", "features", "feature", "attr", "node_attr", "h"),
    "edge": ("x", "edge_attr", "feat", "features", "feature", "attr", "edge_weight", "weight", "w"),
    "graph": ("x", "graph_x"),
}
TARGETS = (
    *("y", "label", "labels", "glabel", "graph_y", "node_y", "edge_y", "edge_label"),
    *("Y", "target", "targets", "graph_label", "graph_labels", "node_label", "node_labels", "edge_labels"),
)
_IGNORED = -100  # the class that torch's losses pass over
_TARGET_LEVELS: tuple[Level, ...] = ("graph", "node", "edge")
_MOST_CATEGORY_COLUMNS = 16  # wider whole numbers are counts or one-hot rows


@dataclass(frozen=True)
class Mapped:
    """A field, the file's key for it, and how the file's values become its own."""

    field: Field
    key: str
    convert: Callable[[Array], Array] = np.asarray
    kind: str | None = None  # the type that has the key

    @property
    def label(self) -> str:
        return _label(self.kind, self.key)


@dataclass(frozen=True, eq=False)
class Held:
    """An array of the file, over all its graphs."""

    level: Level
    key: str
    values: Array
    lacking: Sequence[int] = ()  # the graphs that do not have it
    kind: str | None = None  # the type of node or edge whose rows it has

    def __str__(self) -> str:
        return f"{self.level}.{self.label}"

    @property
    def label(self) -> str:
        return _label(self.kind, self.key)

    @property
    def shape(self) -> tuple[int, ...]:
        width = int(np.prod(self.values.shape[1:]))
        return () if width == 1 else (width,)


def _label(kind: str | None, key: str) -> str:
    return key if kind is None else f"{kind}.{key}"


def held_arrays(records: Sequence[GraphRecord], types: Mapping[Level, Sequence[str]]) -> Iterator[Held]:
    for level, kind in ((at, each) for at in LEVELS for each in types.get(at, [None])):
        graphs = {
            k: own for k, each in enumerate(records) if (own := arrays_at(each, level, kind)) is not None
        }
        for key in dict.fromkeys(key for fields in graphs.values() for key in fields):
            if key in (SPLIT, *MASKS):
                continue
            pieces, label = list[Array](), _label(kind, key)
            for number, fields in graphs.items():
                if key not in fields:
                    continue
                pieces.append(fields[key][np.newaxis] if level == "graph" else fields[key])
                if (shape := pieces[-1].shape[1:]) != pieces[0].shape[1:]:
                    cause = f"has rows of shape {shape}, but earlier graphs have {pieces[0].shape[1:]}"
                    raise InputError(f"graph {number}: the {level} field {label!r} {cause}")
            if len({piece.dtype.kind == "U" for piece in pieces}) > 1:
                raise InputError(f"the {level} field {label!r} is text in some graphs and numbers in others")
            lacking = [number for number, fields in graphs.items() if key not in fields]
            yield Held(level, key, np.concatenate(pieces), lacking, kind)


def choose_fields(
    held: list[Held],
    targets: Sequence[str],
    inputs: Sequence[str],
    task: Task,
    types: Mapping[Level, Sequence[str]],
) -> list[Mapped]:
    """Any array that is neither is kept as an extra, out of a model's reach, as it may hold a label."""
    if len(targets) > 1:
        raise InputError("--target takes one field here; a field may have several columns")
    numeric = [each for each in held if each.values.dtype.kind in "biuf"]
    texts = [each for each in held if each.values.dtype.kind == "U"]
    # A text called `label` is often a name, so numbers of any level come first.
    classes = [e for e in texts if len(np.unique(e.values)) <= min(e.values.size - 1, MOST_CATEGORIES)]
    usual = (_first(each, level, TARGETS) for each in (numeric, classes) for level in _TARGET_LEVELS)
    target, *rivals = [_named(numeric + texts, targets[0])] if targets else next(filter(None, usual), [None])
    if target and rivals and rivals[0]:
        raise InputError(
            f"both {target.label!r} and {rivals[0].label!r} could be the target; name one with --target"
        )
    free = [each for each in numeric if each is not target]
    main = [each for level in LEVELS for each in _first(free, level, _INPUTS[level])]
    chosen = list(dict.fromkeys(_named(free, name) for name in inputs)) or main
    for each in chosen:
        if each.lacking:
            raise InputError(
                f"graph {each.lacking[0]} lacks the {each.level} field {each.label!r}, which others have"
            )
    mapped = {each: _input(each, "x" if each in main else _other_name(each)) for each in chosen}
    mapped |= {} if target is None else {target: _target(target, task)}
    for each in held:
        if each is not target and each not in chosen and not each.lacking:
            dtype = "str" if each.values.dtype.kind in "OU" else each.values.dtype.name
            field = Field(_other_name(each), each.level, "extra", dtype, each.values.shape[1:])
            mapped[each] = Mapped(field, each.key)
    return [_of_its_type(made, each.kind, types) for each, made in mapped.items()]


def _of_its_type(mapped: Mapped, kind: str | None, types: Mapping[Level, Sequence[str]]) -> Mapped:
    if kind is None:
        return mapped
    field = mapped.field
    name = field.name if field.role == "target" else _label(kind, field.name)
    typed = msgspec.structs.replace(field, name=name, of_type=types[field.level].index(kind))
    return replace(mapped, field=typed, kind=kind)


def _first(held: Sequence[Held], level: Level, keys: Sequence[str]) -> list[Held]:
    """For each type, the array with the earliest of the keys."""
    found = [each for key in keys for each in held if (each.level, each.key) == (level, key)]
    first = {each.kind: each for each in reversed(found)}
    return [each for each in held if first.get(each.kind) is each]


def _named(held: Sequence[Held], name: str) -> Held:
    found = [each for each in held if name in (each.key, each.label, str(each))]
    if not found:
        raise InputError(f"it has no numeric field {name!r} to spare. {suggest(name, map(str, held))}")
    if len(found) > 1:
        raise InputError(f"{name!r} could be {' or '.join(map(str, found))}; write it in that form")
    return found[0]


def _other_name(held: Held) -> str:
    return f"{held.key}_in_file" if held.key in ("x", "y") else held.key


def _numbers(held: Held, name: str, role: Literal["input", "target"]) -> Mapped:
    shape = held.shape or ((1,) if role == "input" else ())
    return Mapped(Field(name, held.level, role, array_number_dtype(held.values), shape), held.key)


def _input(held: Held, name: str) -> Mapped:
    values = held.values.reshape(len(held.values), -1)
    is_category = values.dtype.kind == "i" and 0 < values.shape[1] <= _MOST_CATEGORY_COLUMNS
    if not (is_category and 0 <= values.min() <= values.max() < MOST_CATEGORIES):
        return _numbers(held, name, "input")
    vocabulary = tuple(numbered(highest + 1)[0] for highest in values.max(axis=0).tolist())
    return Mapped(Field(name, held.level, "input", "int64", held.shape, vocabulary), held.key)


def _named_classes(held: Held, task: Task) -> Mapped:
    columns = held.values.reshape(len(held.values), -1).T.tolist()
    vocabulary = tuple(in_order(set(map(category_name, set(column))) - {""}) for column in columns)
    if task == "regression" or not all(0 < len(classes) <= MOST_CATEGORIES for classes in vocabulary):
        raise InputError(f"{held} is text, so it can only be classes, from 1 to {MOST_CATEGORIES} of them")
    readers = list(map(category_reader, vocabulary))

    def convert(given: Array) -> Array:
        rows = np.reshape(given, (-1, len(readers))).tolist()
        return np.array([[read(text) for read, text in zip(readers, row, strict=True)] for row in rows])

    return Mapped(Field("y", held.level, "target", "int64", held.shape, vocabulary), held.key, convert)


def _target(held: Held, task: Task) -> Mapped:
    if held.values.dtype.kind == "U":
        return _named_classes(held, task)
    values = held.values.reshape(len(held.values), -1).astype(float)
    distinct = set(np.unique(values[~np.isnan(values)]).tolist())
    if held.values.dtype.kind == "i" or task == "classification":
        distinct -= {_IGNORED}
    whole = all(value.is_integer() and MISSING_CLASS <= value < MOST_CATEGORIES for value in distinct)
    if task == "classification" and not whole:
        raise InputError(f"{held} cannot be classes: they are whole numbers from -1 to {MOST_CATEGORIES - 1}")
    by_convention = whole and (held.values.dtype.kind != "f" or distinct in ({0, 1}, {-1, 1}))
    if task == "regression" or not distinct or (task == "auto" and not by_convention):
        return _numbers(held, "y", "target")
    signed = distinct == {-1, 1}
    # Classes that count from 1 get no empty class 0, which would hide that there are just two.
    first = int(distinct - {MISSING_CLASS} == set(range(1, int(max(distinct)) + 1)) and max(distinct) > 1)
    classes = ("-1", "1") if signed else numbered(max(int(max(distinct)), 1) + 1)[0][first:]

    def convert(given: Array) -> Array:
        given = np.asarray(given, float)
        is_gap = np.isnan(given) | (given < (-1 if signed else 0))
        return np.where(is_gap, MISSING_CLASS, given > 0 if signed else given - first).astype(np.int64)

    field = Field("y", held.level, "target", "int64", held.shape, (classes,) * values.shape[1])
    return Mapped(field, held.key, convert)
