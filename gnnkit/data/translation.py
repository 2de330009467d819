"""One field of other data in the terms of a trained run: its column order and its vocabulary."""

from collections.abc import Iterable, Sequence

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphColumns, GraphRecord
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Level, Schema
from gnnkit.data.typed import TYPE, spread

_OTHER = "other"


class FieldTranslator:
    """From the field of `other` that has the same name, which holds names or numbers in its vocabulary.

    With `numbers_only`, its categories have no names of their own. `seen` are those that training showed.
    """

    def __init__(
        self, field: Field, seen: Sequence[set[int]] | None, other: Schema, *, numbers_only: bool = False
    ) -> None:
        self.field, self.seen = field, seen
        self.label = f"the {field.level} {field.role} {field.name!r}"
        given = next((each for each in other.at(field.level) if each.name == field.name), None)
        if given is None or (given.role == "target") != (field.role == "target"):
            raise InputError(f"the run needs {self.label}, which these graphs lack")
        self.given, self.given_width = given, int(np.prod(given.shape))
        self.order = self._column_order(given)
        self.numbers = [{name: at for at, name in enumerate(names)} for names in field.vocabulary or ()]
        self.names = None if numbers_only and not given.holds_types else given.vocabulary
        is_whole = given.dtype != "str" and np.dtype(given.dtype).kind in "iub"
        if (field.vocabulary and not is_whole) or (not field.vocabulary and self.names):
            ours, theirs = ("categories", "numbers") if field.vocabulary else ("numbers", "categories")
            task = "classification" if field.vocabulary else "regression"
            hint = f"; import them with --set task={task}" if field.role == "target" else ""
            raise InputError(f"the run takes {ours} for {self.label}, and these graphs have {theirs}{hint}")
        numbered = self.names and _only_numbers(self.names) and not _only_numbers(field.vocabulary or ())
        if numbered and field.role == "input":
            self.names = None  # TU files number the categories whose names they cannot hold

    def _column_order(self, given: Field) -> list[int]:
        if self.field.columns and given.columns:
            for name in self.field.columns:
                if name not in given.columns:
                    raise InputError(
                        f"the run needs the column {name!r} of {self.label}, which these graphs lack"
                    )
            return [given.columns.index(name) for name in self.field.columns]
        if self.given_width != self.field.width:
            raise InputError(
                f"{self.label} is {self.given_width} wide, but the run's is {self.field.width} wide"
            )
        return list(range(self.field.width))

    def translate(self, values: Array, unseen: list[str]) -> Array:
        table = np.reshape(values, (-1, self.given_width))[:, self.order]
        if self.field.vocabulary:
            table = np.array(
                [self._categories(at, column, unseen) for at, column in enumerate(table.T)], int
            ).T
        return table.reshape(len(table), *self.field.shape)

    def _categories(self, at: int, column: Array, unseen: list[str]) -> list[int]:
        known, seen = self.numbers[at], self.seen[at] if self.seen else None
        # A category without an embedding of its own borrows one.
        stand_in = known.get(_OTHER, min(seen or [0]))
        values, numbers = column.tolist(), {}
        for value in dict.fromkeys(values):
            name = self._name(at, value)
            if self.field.role == "target":
                if value != MISSING_CLASS and name not in known:
                    raise InputError(f"{self.label} has the class {name!r}, which the run does not know")
                numbers[value] = known.get(name, MISSING_CLASS)
                continue
            numbers[value] = known.get(name, stand_in)
            if seen is not None and (name not in known or known[name] not in seen):
                heading = self.field.columns[at] if self.field.columns else "type"
                unseen.append(f"{self.field.level} {heading} {name!r}")
        return [numbers[value] for value in values]

    def _name(self, at: int, value: str | int) -> str:
        if isinstance(value, str):
            return value
        names = self.names[self.order[at]] if self.names else (self.field.vocabulary or ())[at]
        return names[value] if 0 <= value < len(names) else f"number {value}"


def translated(
    translators: Iterable[FieldTranslator], given: GraphRecord | GraphColumns, unseen: list[str]
) -> dict[Level, dict[str, Array]]:
    """A field of one type is read only in that type's rows, so the types go first."""
    fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
    for each in sorted(translators, key=lambda each: each.field.of_type is not None):
        field, values = each.field, given.fields(each.field.level)[each.field.name]
        if field.of_type is None:
            fields[field.level][field.name] = each.translate(values, unseen)
        else:
            own = fields[field.level][TYPE] == field.of_type
            fields[field.level][field.name] = spread(field, each.translate(values[own], unseen), own)
    return fields


def _only_numbers(vocabulary: Sequence[Sequence[str]]) -> bool:
    return all(name.removeprefix("-").isdigit() for names in vocabulary for name in names)
