"""What each column of the user's tables becomes: an input, a target, the split, or nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
    Reader,
    one_way_edges,
    with_reverse_edges,
)
from gnnkit.datasets.user.splits import part_named, part_or_none
from gnnkit.datasets.user.tables.assembly import GRAPH_NAME, NODE_ID, TableFiles
from gnnkit.datasets.user.tables.given_split import GivenSplit, given_split
from gnnkit.datasets.user.tables.row_types import RowTypes, without_other_types
from gnnkit.datasets.user.tables.vectors import spread_vectors, vector_heading
from gnnkit.datasets.user.targets import (
    Columns,
    describe_targets,
    listed,
    sheet_categories,
    sheet_numbers,
    sheet_targets,
    with_task,
)
from gnnkit.files.sheets import heading_key

_FEWEST_NAMES = 10  # so many texts, all different, are names and not categories
_NOT_A_NUMBER = " (if the column is not numeric, list it in --set categories=A,B or --set ignore=A,B)"


class Settings(common.Settings, frozen=True):
    directed: bool | None = None  # None: one-way edges, unless the files say otherwise
    inputs: tuple[str, ...] = ()  # the only columns that a model sees; by default, all that can be inputs
    categories: tuple[str, ...] = ()  # inputs that are categories though they are written as numbers
    ignore: tuple[str, ...] = ()
    decimal: cells.Decimal = "auto"
    node_type: str | None = None  # the column of each node's type
    edge_type: str | None = None


class Tables(Reader):
    def __init__(self, request: Request[Any], files: TableFiles) -> None:
        self.settings: Settings = request.settings
        self.files, self.sheets, self.remarks = files, files.sheets, list[str]()
        self.targets = self._located(request.target, "--target")
        self.categories = self._located(self.settings.categories, "categories")
        self.ignored = self._located(self.settings.ignore, "ignore")
        self.inputs = self._located([self._as_headed(name) for name in self.settings.inputs], "inputs")
        self.type_columns = dict(self._type_columns())
        self._refuse_taken_inputs()
        self._only_in_one(self.targets, "the targets")
        self.splits: dict[Level, GivenSplit] = {}
        self.layout = [columns for level in self.sheets for columns in self._layout(level)]
        if "node" not in self.sheets:
            self.layout.insert(0, Columns(NODE_ID, [(0, cells.identifier)]))
            self.remarks.append(
                "There is no table of nodes, so they are the edges' ends, and have no inputs."
            )
        fields = [columns.field for columns in self.layout]
        directed = self.settings.directed
        self.mirror_all = self.files.undirected if directed is None else not directed
        self.schema = with_task([*fields, MIRRORED] if self.mirror_all else fields)
        self._read_split()
        self.edges = self.one_way = self.mirrored = 0
        self.stray_ids: set[str] = set()
        self.similar_ids: set[tuple[str, str]] = set()

    def examples(self) -> Iterator[Example]:
        self.edges = self.one_way = self.mirrored = 0
        for example in self.files.examples(self.layout):
            record = example.record
            if record and self.type_columns:
                record = without_other_types(record, self.schema)
            self.edges += len(record.src) if record else 0
            if record and "node" not in self.sheets:
                ids = record.node[NODE_ID.name].tolist()
                self.stray_ids.update(_words_among_numbers(ids))
                self.similar_ids.update(cells.lookalikes(ids))
            if record and (
                self.mirror_all or (not self.settings.directed and self.files.is_undirected(example))
            ):
                self.mirrored += len(one_way_edges(record))
                record = with_reverse_edges(record)
            elif record:
                self.one_way += len(one_way_edges(record))
            yield Example(record, example.faults)

    def changes(self) -> list[str]:
        changes = [*self.files.changes(), *dict.fromkeys(self.remarks), *describe_targets(self.schema)]
        if self.stray_ids:
            changes.append(
                f"Most ids are numbers, but not {listed(sorted(self.stray_ids))}, read as nodes too."
            )
        for first, second in sorted(self.similar_ids)[:3]:
            changes.append(f"{first!r} and {second!r} are two nodes. Is one mistyped?")
        if not self.edges:
            changes.append("There are no edges.")
        if self.one_way:
            changes.append(
                f"Kept {counted(self.one_way, 'edge')} without a reverse as one-way; "
                "--set directed=false adds the reverses."
            )
        if self.mirrored:
            changes.append(f"Added the reverse of {counted(self.mirrored, 'edge')}.")
        return changes

    def _places(self, name: str) -> list[tuple[Level, int]]:
        """`COLUMN` in whichever files have it, or `nodes.COLUMN` in that one."""
        return [
            (level, at)
            for level, sheet in self.sheets.items()
            if (at := sheet.find(name.lower().removeprefix(f"{level}s."))) is not None
        ]

    def _as_headed(self, name: str) -> str:
        return name if self._places(name) else vector_heading(name) or name

    def _located(self, names: Sequence[str], option: str) -> dict[Level, list[int]]:
        found: dict[Level, list[int]] = {}
        for name in names:
            if not (places := self._places(name)):
                held = [heading for sheet in self.sheets.values() for heading in sheet.headings if heading]
                raise InputError(f"{option}: none of the files has a column {name!r}. {suggest(name, held)}")
            # The nodes may have a column `target` while the edges have an end of that name.
            values = [(level, at) for level, at in places if at not in self.sheets[level].id_positions]
            if not values:
                raise self.sheets[places[0][0]].error(
                    f"an id cannot be given to {option}", None, places[0][1]
                )
            for level, at in values:
                found.setdefault(level, []).append(at)
        return found

    def _type_columns(self) -> Iterator[tuple[Level, int]]:
        given: dict[Level, str | None] = {"node": self.settings.node_type, "edge": self.settings.edge_type}
        for level, name in given.items():
            if name is None:
                continue
            if (sheet := self.sheets.get(level)) is None:
                raise InputError("node_type names a column of the nodes; give their table with --nodes")
            if (at := sheet.find(name)) is None:
                raise sheet.lacks(f"{level}_type", name)
            if at in (*sheet.id_positions, *self.targets.get(level, []), *self.ignored.get(level, [])):
                raise sheet.error(f"it is an id, a target or ignored, so it cannot be {level}_type", None, at)
            yield level, at

    def _refuse_taken_inputs(self) -> None:
        for level, positions in self.inputs.items():
            for what, others in (("a target", self.targets), ("ignored", self.ignored)):
                if both := set(positions) & set(others.get(level, [])):
                    raise self.sheets[level].error(f"it is {what}, so it cannot be an input", None, min(both))

    def _only_in_one(self, places: Mapping[Level, list[int]], what: str) -> Level | None:
        if len(places) > 1:
            first, second = (
                f"{level}s.{self.sheets[level].name(places[level][0])}" for level in [*places][:2]
            )
            raise InputError(f"{what} must be in one file, but there are {first} and {second}; choose one")
        return next(iter(places), None)

    def _read_split(self) -> None:
        places = {level: split.used for level, split in self.splits.items()}
        if self.settings.split != "auto":
            self.split_level = next(iter(places), None)
            return
        self.split_level = level = self._only_in_one(places, "the split")
        if level is None:
            return
        sheet, split = self.sheets[level], self.splits[level]
        if level != "graph" and self.targets and level not in self.targets:
            cause = f"the {level}s are split, but the targets are not theirs; add --set split=random"
            raise sheet.error(cause, sheet.header_line, split.used[0])
        self.remarks.append(f"The split is read from {listed([sheet.headings[at] for at in split.used])}.")
        read = part_named if level == "graph" else part_or_none
        self.layout.append(Columns(Field(SPLIT, level, "extra", "int8"), [(split.column(sheet), read)]))

    def _without_split(self, level: Level, surveys: Mapping[int, Survey]) -> list[int]:
        sheet = self.sheets[level]
        if (split := given_split(sheet, surveys)) is None:
            return list(surveys)
        self.splits[level] = split
        if unused := split.unused if self.settings.split == "auto" else [*split.used, *split.unused]:
            names = listed([sheet.headings[at] for at in unused])
            self.remarks.append(f"Left out {names} of {sheet.label}: another split than the one used.")
        return [at for at in surveys if at not in (*split.used, *split.unused)]

    def _layout(self, level: Level) -> Iterator[Columns]:
        sheet, targets = self.sheets[level], self.targets.get(level, [])
        type_at = self.type_columns.get(level)
        taken = {*sheet.id_positions, *targets, *self.ignored.get(level, []), type_at}
        free = [at for at in range(sheet.width) if at not in taken]
        vectors = spread_vectors(sheet, {*free, *targets} - {*self.categories.get(level, [])})
        for at, spread in vectors.items():
            self.remarks.append(f"Read {sheet.headings[at]!r} as {counted(len(spread), 'number')} a {level}.")
        free, targets, chosen = (
            [new for at in each for new in vectors.get(at, [at])]
            for each in (free, targets, set(self.inputs.get(level, [])) - {type_at})
        )
        surveys, named = cells.survey(sheet, [*free, *targets]), set(chosen)
        others = self._without_split(level, {at: surveys[at] for at in free if at not in named})
        types = None if type_at is None else RowTypes(sheet, type_at, surveys)
        if types:
            self.remarks.append(f"Types of {level}: {listed(list(types.surveys))}.")
            yield types.columns()
            for kind, seen in types.surveys.items():
                own = self._inputs(
                    level, kind, types.filled(kind, named), types.filled(kind, others), surveys, seen
                )
                yield from (types.owned_by(kind, each) for each in own)
        else:
            yield from self._inputs(level, level, named, others, surveys, surveys)
        if targets:
            read = sheet_targets(sheet, level, targets, surveys, self.settings.task, self.settings.decimal)
            yield types.targets(read, targets) if types else read
        if level != "edge":
            yield Columns(
                NODE_ID if level == "node" else GRAPH_NAME, [(sheet.key_position, cells.identifier)]
            )

    def _inputs(
        self,
        level: Level,
        owner: str,
        named: Iterable[int],
        others: Iterable[int],
        surveys: Mapping[int, Survey],
        seen: Mapping[int, Survey],
    ) -> Iterator[Columns]:
        """`owner` is the level or one type there, and `seen` surveys its rows alone."""
        sheet = self.sheets[level]
        inputs = sorted({*named, *(at for at in others if self._is_input(level, at, seen[at]))})
        numbers = [
            at
            for at in inputs
            if (surveys[at].numeric or surveys[at].names <= {""}) and at not in self.categories.get(level, [])
        ]
        categories = [at for at in inputs if at not in numbers]
        if numbers:
            self.remarks.append(f"Numeric {owner} inputs: {listed([*map(sheet.name, numbers)])}.")
            yield sheet_numbers(sheet, level, numbers, surveys, self.settings.decimal, hint=_NOT_A_NUMBER)
        if categories:
            self.remarks.append(f"Categorical {owner} inputs: {listed([*map(sheet.name, categories)])}.")
            yield sheet_categories(sheet, level, categories, seen, name="categories" if numbers else "x")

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
        elif level == "edge" and heading_key(sheet.headings[position]) in ("id", "edgeid"):
            reason = "it holds the edges' own ids"
        elif level == "graph" and column.cells == 1:
            reason = "there is only one graph"
        elif level == "edge" and {name.lower() for name in column.names} == {"undirected"}:
            self.files, reason = replace(self.files, undirected=True), "it says that the edges are undirected"
        elif self.inputs:
            reason = "it is not among the inputs"
        elif column.holds_dates:
            reason = "it holds dates, which are inputs only if written as numbers, such as days or years"
        elif not column.numeric and (
            len(column.names) > MOST_CATEGORIES or distinct == column.cells >= _FEWEST_NAMES
        ):
            reason = "its texts look like names, not categories"
        else:
            sheet.find(sheet.headings[position])  # refuses a heading that stands twice
            return True
        if reason:
            name = sheet.headings[position] or position + 1
            self.remarks.append(f"Left out column {name!r} of {sheet.label}: {reason}.")
        return False


def _words_among_numbers(ids: Sequence[str]) -> list[str]:
    """With no table of nodes to check them against, a second header or `#REF!` would pass for a node."""
    words = [name for name in ids if not cells.is_number(name)]
    return words if 2 * len(words) < len(ids) else []
