"""The user's graphs, from a folder of nodes.csv, edges.csv and graphs.csv."""

from collections.abc import Iterator, Mapping, Sequence

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.core.text import counted
from gnnkit.data import cells
from gnnkit.data.cells import MOST_CATEGORIES, Survey
from gnnkit.data.schema import Field, Level
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import (
    MIRRORED,
    SPLIT,
    Example,
    Import,
    Reader,
    one_way_edges,
    with_reverse_edges,
)
from gnnkit.datasets.user.splits import part_named, part_or_none
from gnnkit.datasets.user.table_files import TableFiles
from gnnkit.datasets.user.targets import (
    Columns,
    describe_targets,
    listed,
    sheet_numbers,
    sheet_targets,
    with_task,
)

VERSION = 1
OPTIONS = common.OPTIONS

_FEWEST_NAMES = 10  # so many texts, all different, are names and not categories
_NOT_A_NUMBER = " (if the column is not numeric, list it in --set categories=A,B or --set ignore=A,B)"


class Settings(common.Settings, frozen=True):
    directed: bool = True
    categories: tuple[str, ...] = ()  # inputs that are categories though they are written as numbers
    ignore: tuple[str, ...] = ()
    decimal: cells.Decimal = "auto"


class Tables(Reader):
    def __init__(self, request: Request[Settings]) -> None:
        self.settings = settings = request.settings
        self.files = TableFiles.open(request.files())
        self.sheets = self.files.sheets
        self.targets = self._located(request.target, "--target")
        self.categories = self._located(settings.categories, "categories")
        self.ignored = self._located(settings.ignore, "ignore")
        self._only_in_one(self.targets, "the targets")
        splits = {
            level: [at] for level, sheet in self.sheets.items() if (at := sheet.find(SPLIT)) is not None
        }
        self.split_level = self._only_in_one(splits, "a column named split")
        self.remarks: list[str] = []
        self.layout = [columns for level in self.sheets for columns in self._layout(level)]
        fields = [columns.field for columns in self.layout]
        self.schema = with_task(fields if settings.directed else [*fields, MIRRORED])
        if self.split_level and settings.split == "auto":
            self._read_split(self.split_level, splits[self.split_level][0])
        self.one_way = 0

    def examples(self) -> Iterator[Example]:
        self.one_way = 0
        for example in self.files.examples(self.layout):
            record = example.record
            if record:
                self.one_way += len(one_way_edges(record))
                record = record if self.settings.directed else with_reverse_edges(record)
            yield Example(record, example.faults)

    def changes(self) -> list[str]:
        changes = [change for sheet in self.sheets.values() for change in sheet.changes()]
        changes += [*self.remarks, *describe_targets(self.schema)]
        if self.one_way and self.settings.directed:
            changes.append(
                f"Kept {counted(self.one_way, 'edge')} without a reverse as one-way; "
                "--set directed=false adds the reverses."
            )
        elif self.one_way:
            changes.append(f"Added the reverse of {counted(self.one_way, 'edge')}.")
        return changes

    def _located(self, names: Sequence[str], option: str) -> dict[Level, list[int]]:
        """`COLUMN` in whichever files have it, or `nodes.COLUMN` in that one."""
        found: dict[Level, list[int]] = {}
        for name in names:
            places = [
                (level, at)
                for level, sheet in self.sheets.items()
                if (at := sheet.find(name.lower().removeprefix(f"{level}s."))) is not None
            ]
            if not places:
                held = [heading for sheet in self.sheets.values() for heading in sheet.headings if heading]
                raise InputError(f"{option}: none of the files has a column {name!r}. {suggest(name, held)}")
            for level, at in places:
                if at in self.files.id_positions(level):
                    raise self.sheets[level].error(f"an id cannot be given to {option}", None, at)
                found.setdefault(level, []).append(at)
        return found

    def _only_in_one(self, places: Mapping[Level, list[int]], what: str) -> Level | None:
        if len(places) > 1:
            first, second = (
                f"{level}s.{self.sheets[level].name(places[level][0])}" for level in [*places][:2]
            )
            raise InputError(f"{what} must be in one file, but there are {first} and {second}; choose one")
        return next(iter(places), None)

    def _read_split(self, level: Level, position: int) -> None:
        if level != "graph" and self.targets and level not in self.targets:
            cause = f"the {level}s are split, but the targets are not theirs; add --set split=random"
            raise self.sheets[level].error(cause, self.sheets[level].header_line, position)
        read = part_named if level == "graph" else part_or_none
        self.layout.append(Columns(Field(SPLIT, level, "extra", "int8"), [(position, read)]))

    def _layout(self, level: Level) -> Iterator[Columns]:
        sheet, targets = self.sheets[level], self.targets.get(level, [])
        taken = {*self.files.id_positions(level), *targets, *self.ignored.get(level, []), sheet.find(SPLIT)}
        free = [at for at in range(len(sheet.headings)) if at not in taken]
        surveys = cells.survey(sheet, [*free, *targets])
        inputs = [at for at in free if self._is_input(level, at, surveys[at])]
        numbers = [at for at in inputs if surveys[at].numeric and at not in self.categories.get(level, [])]
        categories = [at for at in inputs if at not in numbers]
        if numbers:
            yield self._numbers(level, numbers, surveys)
        if categories:
            yield self._categories(level, "categories" if numbers else "x", categories, surveys)
        if targets:
            yield sheet_targets(sheet, level, targets, surveys, self.settings.task, self.settings.decimal)
        if level != "edge":
            yield Columns(Field("id", level, "extra", "str"), [(sheet.key_position, cells.identifier)])

    def _is_input(self, level: Level, position: int, column: Survey) -> bool:
        sheet, distinct = self.sheets[level], len(column.names - {""})
        if position in self.categories.get(level, []):
            if distinct > MOST_CATEGORIES:
                raise sheet.error(f"over {MOST_CATEGORIES} categories are too many", None, position)
            return True
        if not sheet.headings[position] or sheet.name(position).startswith("unnamed: "):
            reason = "it has no heading" if distinct else ""
        elif not distinct:
            reason = "it is empty"
        elif not column.numeric and (
            len(column.names) > MOST_CATEGORIES or distinct == column.cells >= _FEWEST_NAMES
        ):
            reason = "its texts look like names, not categories"
        else:
            sheet.find(sheet.headings[position])  # refuses a heading that stands twice
            return True
        if reason:
            name = sheet.headings[position] or position + 1
            self.remarks.append(f"Left out column {name!r} of {sheet.member.name}: {reason}.")
        return False

    def _numbers(self, level: Level, positions: list[int], surveys: Mapping[int, Survey]) -> Columns:
        sheet = self.sheets[level]
        names = tuple(map(sheet.name, positions))
        self.remarks.append(f"Numeric {level} inputs: {listed(names)}.")
        return sheet_numbers(sheet, level, positions, surveys, self.settings.decimal, hint=_NOT_A_NUMBER)

    def _categories(
        self, level: Level, name: str, positions: list[int], surveys: Mapping[int, Survey]
    ) -> Columns:
        names = tuple(map(self.sheets[level].name, positions))
        self.remarks.append(f"Categorical {level} inputs: {listed(names)}.")
        vocabulary = tuple(cells.in_order(surveys[at].names or {""}) for at in positions)
        field = Field(
            name, level, "input", "int64", () if len(names) == 1 else (len(names),), vocabulary, names
        )
        return Columns(field, list(zip(positions, map(cells.category_reader, vocabulary), strict=True)))


def plan(request: Request[Settings]) -> Import:
    return Import(request, Tables(request))
