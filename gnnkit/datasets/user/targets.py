"""Whether a user's targets are numbers or classes, and the field that holds them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gnnkit.data import cells
from gnnkit.data.cells import MOST_CATEGORIES, Decimal, Read, Survey
from gnnkit.data.positive import with_usual_positive
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.datasets.user.common import Task
from gnnkit.files.sheets import Sheet

_MOST_NUMBERED_CLASSES = 20
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class Columns:
    """A field, and how each of its columns is read from a row."""

    field: Field
    readers: Sequence[tuple[int, Read]]


def sheet_targets(
    sheet: Sheet,
    level: Level,
    positions: Sequence[int],
    surveys: Mapping[int, Survey],
    task: Task,
    decimal: Decimal,
) -> Columns:
    for at in positions:
        if positions.count(at) > 1:
            raise sheet.error("--target names this column twice", sheet.header_line, at)
        if surveys[at].cells and surveys[at].names == {""}:
            raise sheet.error("the target has no values", sheet.header_line, at)
    names, shape = tuple(map(sheet.name, positions)), () if len(positions) == 1 else (len(positions),)
    found = [_classes(surveys[at], task) for at in positions]
    if None in found:
        hint = "" if task == "regression" else " (for classes, add --set task=classification)"
        marks = [cells.decimal_mark(sheet, at, surveys, decimal) for at in positions]
        for at, classes in zip(positions, found, strict=True):
            if classes and not surveys[at].numeric:
                cause = "it holds classes, and another target holds numbers; import them as two datasets"
                raise sheet.error(cause, sheet.header_line, at)
        readers = [cells.number_reader(mark, optional=True, hint=hint) for mark in marks]
        field = Field(
            "y", level, "target", cells.dtype_of(surveys[at] for at in positions), shape, columns=names
        )
    else:
        vocabulary = tuple(classes or () for classes in found)
        for at in positions:
            if len(surveys[at].names) > MOST_CATEGORIES:
                raise sheet.error(f"over {MOST_CATEGORIES} classes are too many", sheet.header_line, at)
        stray = cells.number_reader(
            ".", optional=True, hint=" (if it is a class, add --set task=classification)"
        )
        readers = [cells.category_reader(classes, stray) for classes in vocabulary]
        field = Field("y", level, "target", "int64", shape, vocabulary, names)
        field = with_usual_positive(field, [surveys[at].counts for at in positions])
    return Columns(field, list(zip(positions, readers, strict=True)))


def sheet_numbers(
    sheet: Sheet,
    level: Level,
    positions: Sequence[int],
    surveys: Mapping[int, Survey],
    decimal: Decimal,
    *,
    name: str = "x",
    hint: str = "",
) -> Columns:
    """Numeric inputs, raw and with their gaps. `hint` ends the error about a cell of text."""
    names, dtype = tuple(map(sheet.name, positions)), cells.dtype_of(surveys[at] for at in positions)
    marks = [cells.decimal_mark(sheet, at, surveys, decimal) for at in positions]
    readers = [cells.number_reader(mark, optional=True, hint=hint) for mark in marks]
    field = Field(name, level, "input", dtype, (len(names),), columns=names, traits=("standardised",))
    return Columns(field, list(zip(positions, readers, strict=True)))


def sheet_categories(
    sheet: Sheet, level: Level, positions: Sequence[int], surveys: Mapping[int, Survey], *, name: str = "x"
) -> Columns:
    """Categorical inputs, with a gap as one more category."""
    for at in positions:
        if len(surveys[at].names - {""}) > MOST_CATEGORIES:
            raise sheet.error(f"over {MOST_CATEGORIES} categories are too many", None, at)
    names = tuple(map(sheet.name, positions))
    vocabulary = tuple(cells.in_order(surveys[at].names or {""}) for at in positions)
    field = Field(name, level, "input", "int64", () if len(names) == 1 else (len(names),), vocabulary, names)
    return Columns(field, list(zip(positions, map(cells.category_reader, vocabulary), strict=True)))


def _classes(column: Survey, task: Task) -> tuple[str, ...] | None:
    names = column.names - {""}
    if task in ("classification", "multi-label") or (task == "auto" and not column.numeric):
        return cells.in_order(names)
    numbers = set(filter(cells.is_number, names))
    if task == "regression" or len(column.names) > MOST_CATEGORIES:
        return None
    if numbers and numbers <= {"0", "1"}:
        return ("0", "1")
    return cells.in_order(numbers) if _number_classes(numbers) else None


def _number_classes(numbers: Collection[str]) -> bool:
    counting = {str(number) for number in range(len(numbers))}
    return numbers == {"-1", "1"} or (numbers == counting and 0 < len(numbers) <= _MOST_NUMBERED_CLASSES)


def with_task(
    fields: Sequence[Field], *, binary_metric: str = "accuracy", standardise: bool = True
) -> Schema:
    """Without `standardise`, only the inputs that single precision cannot hold are marked for it."""
    marked = tuple(with_usual_positive(with_scaling(field, standardise)) for field in fields)
    targets = [field for field in marked if field.role == "target"]
    if not targets:
        return Schema(marked)
    if not targets[0].vocabulary:
        return Schema(marked, "rmse", "standard", balanced_targets=targets[0].width > 1)
    if any(len(classes) != 2 for classes in targets[0].vocabulary):
        return Schema(marked, "accuracy")
    # Most of several labels are off, so naming none at all would have a high accuracy.
    return Schema(marked, binary_metric if targets[0].width == 1 else "roc-auc")


def with_scaling(field: Field, standardise: bool) -> Field:
    is_numeric = field.role == "input" and not field.vocabulary and not field.traits
    wanted = is_numeric and (standardise or field.dtype == "float64")
    return replace(field, traits=("standardised",)) if wanted else field


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more


def describe_targets(schema: Schema, names: Sequence[str] = ()) -> list[str]:
    """So that no target is retyped in silence."""
    if not schema.targets:
        return ["There is no target; name one with --target."]
    field = schema.targets[0]
    names = field.columns or names
    noun, verb = ("targets", "are") if len(names) > 1 else ("target", "is")
    subject = f"The {field.level} {noun} {listed(names)}"
    if not field.vocabulary:
        return [f"{subject} {verb} read as numbers."]
    classes = cells.in_order({name for column in field.vocabulary for name in column})
    hint = "; --set task=regression reads numbers instead" if all(map(cells.is_number, classes)) else ""
    return [f"{subject} {verb} read as the classes {listed(classes)}{hint}."]
