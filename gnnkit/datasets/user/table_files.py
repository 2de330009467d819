"""nodes.csv, edges.csv and graphs.csv, put together one graph at a time.

Their rows may come in any order, so they are grouped in a temporary database on disk.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.cells import identifier, read_cells
from gnnkit.data.columns import array_dtype
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, Level
from gnnkit.datasets.user.common import Example
from gnnkit.datasets.user.targets import Columns
from gnnkit.files.archives import Archive
from gnnkit.files.sheets import ENDINGS, Row, Sheet

GRAPH_ID = "graph_id"
KEYS: dict[Level, tuple[str, ...]] = {
    "node": ("node_id",),
    "edge": ("src_id", "dst_id"),
    "graph": (GRAPH_ID,),
}

Rows = dict[Level, list[Row]]

_GRAPHS_FIRST: tuple[Level, ...] = ("graph", "node", "edge")
_decode_row = msgspec.msgpack.Decoder(Row).decode


def has_tables(archive: Archive) -> bool:
    return any(archive.matching(f"nodes{ending}") for ending in ENDINGS)


@dataclass(frozen=True)
class TableFiles:
    sheets: dict[Level, Sheet]

    @classmethod
    def open(cls, archive: Archive) -> "TableFiles":
        sheets = {}
        for level in LEVELS:
            member = archive.find(*(f"{level}s{ending}" for ending in ENDINGS))
            if member:
                sheets[level] = Sheet(member, KEYS[level][0])
            elif len(archive.members) == 1:
                raise InputError("name the folder that holds nodes.csv and edges.csv", path=str(archive))
            elif level != "graph":
                raise archive.lacks(f"{level}s.csv")
        # One graph needs no graph_id, but then no file may have it.
        if any(sheet.find(GRAPH_ID) is not None for sheet in sheets.values()):
            for sheet in sheets.values():
                sheet.require(GRAPH_ID)
        return cls(sheets)

    def id_positions(self, level: Level) -> set[int]:
        sheet = self.sheets[level]
        return {*map(sheet.require, KEYS[level]), *(at for at in [sheet.find(GRAPH_ID)] if at is not None)}

    def examples(self, layout: Sequence[Columns]) -> Iterator[Example]:
        """In the order of graphs.csv, or else of nodes.csv. Nodes and edges keep their files' order."""
        assembler = _Assembler(self.sheets, layout)
        for name, rows in self._grouped():
            yield assembler.example(name, rows)

    def _grouped(self) -> Iterator[tuple[str | None, Rows]]:
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE rows (graph TEXT, level TEXT, row BLOB)")
            for level in _GRAPHS_FIRST:
                if sheet := self.sheets.get(level):
                    at, encode = sheet.find(GRAPH_ID), msgspec.msgpack.encode
                    database.executemany(
                        "INSERT INTO rows VALUES (?, ?, ?)",
                        (
                            (None if at is None else identifier(r.cells[at]), level, encode(r))
                            for r in sheet.rows()
                        ),
                    )
            database.execute("CREATE INDEX by_graph ON rows (graph)")
            for (name,) in database.execute("SELECT graph FROM rows GROUP BY graph ORDER BY min(rowid)"):
                rows: Rows = {level: [] for level in LEVELS}
                query = "SELECT level, row FROM rows WHERE graph IS ? ORDER BY rowid"
                for level, row in database.execute(query, [name]):
                    rows[level].append(_decode_row(row))
                yield name, rows


class _Assembler:
    def __init__(self, sheets: Mapping[Level, Sheet], layout: Sequence[Columns]) -> None:
        self.sheets = sheets
        self.layout = {level: [each for each in layout if each.field.level == level] for level in LEVELS}
        self.readers = {level: [r for each in self.layout[level] for r in each.readers] for level in LEVELS}
        self.keys = {level: list(map(sheet.require, KEYS[level])) for level, sheet in sheets.items()}

    def example(self, name: str | None, rows: Rows) -> Example:
        faults: list[InputError] = []
        try:
            record = self._record(name, rows, faults)
        except InputError as fault:
            return Example(None, [*faults, fault], rows, name or "")
        return Example(record, faults, rows, name or "")

    def _record(self, name: str | None, rows: Rows, faults: list[InputError]) -> GraphRecord:
        """A bad node or edge goes into `faults`. What spoils the whole graph is raised."""
        graph = self._graph_values(name, rows)
        self.sheets["node"].member.limits.check_nodes(len(rows["node"]), self.sheets["node"].member)
        numbers, nodes = self._nodes(rows["node"], faults)
        ends, edges = self._edges(name, rows["edge"], numbers, faults)
        if not nodes:
            raise self._about_graph(rows, f"{_graph(name)} has no nodes that can be read")
        src, dst = np.array(ends, np.int32).reshape(-1, 2).T
        graph_fields = {key: values[0, ...] for key, values in self._fields("graph", [graph]).items()}
        return GraphRecord(
            len(nodes), src, dst, self._fields("node", nodes), self._fields("edge", edges), graph_fields
        )

    def _graph_values(self, name: str | None, rows: Rows) -> list[Any]:
        sheet = self.sheets.get("graph")
        if name == "":
            raise self._about_graph(rows, f"there is no {GRAPH_ID}")
        if sheet is None:
            return []
        if not rows["graph"]:
            raise self._about_graph(rows, f"{_graph(name)} is not in {sheet.member.name}")
        first, *others = rows["graph"]
        if others:
            cause = f"{_graph(name)} is on line {first.line} already"
            raise sheet.error(others[0].fault or cause, others[0].line, sheet.key_position)
        return read_cells(sheet, first, self.readers["graph"])

    def _about_graph(self, rows: Rows, cause: str) -> InputError:
        level = next(level for level in _GRAPHS_FIRST if rows[level])
        sheet, row, count = self.sheets[level], rows[level][0], sum(map(len, rows.values()))
        others = f" ({count - 1:,} more rows go with this one)" if count > 1 else ""
        return sheet.error((row.fault or cause) + others, row.line, sheet.find(GRAPH_ID))

    def _nodes(self, rows: list[Row], faults: list[InputError]) -> tuple[dict[str, int], list[list[Any]]]:
        sheet, (at,) = self.sheets["node"], self.keys["node"]
        numbers: dict[str, int] = {}
        values: list[list[Any]] = []
        for row in rows:
            try:
                read, name = read_cells(sheet, row, self.readers["node"]), identifier(row.cells[at])
                if not name or name in numbers:
                    cause = f"node {name!r} is listed twice" if name else "there is no node_id"
                    raise sheet.error(cause, row.line, at)
            except InputError as fault:
                faults.append(fault)
            else:
                numbers[name] = len(values)
                values.append(read)
        return numbers, values

    def _edges(
        self, name: str | None, rows: list[Row], numbers: Mapping[str, int], faults: list[InputError]
    ) -> tuple[list[list[int]], list[list[Any]]]:
        def node_number(text: str) -> int:
            if (number := numbers.get(identifier(text))) is None:
                raise ValueError(f"{_graph(name)} has no node {text!r}")
            return number

        readers = [*((at, node_number) for at in self.keys["edge"]), *self.readers["edge"]]
        ends, values = [], []
        for row in rows:
            try:
                read = read_cells(self.sheets["edge"], row, readers)
            except InputError as fault:
                faults.append(fault)
            else:
                ends.append(read[:2])
                values.append(read[2:])
        return ends, values

    def _fields(self, level: Level, rows: list[list[Any]]) -> dict[str, Array]:
        fields, start = {}, 0
        for columns in self.layout[level]:
            field, stop = columns.field, start + len(columns.readers)
            values = np.array([row[start:stop] for row in rows], array_dtype(field))
            fields[field.name], start = values.reshape(len(rows), *field.shape), stop
        return fields


def _graph(name: str | None) -> str:
    return "the graph" if name is None else f"graph {name!r}"
