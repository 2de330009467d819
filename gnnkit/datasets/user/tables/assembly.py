"""Tables of nodes, edges and graphs, put together one graph at a time.

Their rows may come in any order, so they are grouped in a temporary database on disk.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.cells import identifier, in_order, is_gap, is_number, read_cells
from gnnkit.data.columns import array_dtype
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, Field, Level
from gnnkit.datasets.user.common import Example
from gnnkit.datasets.user.tables.headers import GRAPH_ID
from gnnkit.datasets.user.tables.table import Table
from gnnkit.datasets.user.targets import Columns
from gnnkit.files.archives import Member
from gnnkit.files.sheets import Row

NODE_ID, GRAPH_NAME = Field("id", "node", "extra", "str"), Field("id", "graph", "extra", "str")

Rows = dict[Level, list[Row]]

_GRAPHS_FIRST: tuple[Level, ...] = ("graph", "node", "edge")
_decode_row = msgspec.msgpack.Decoder(Row).decode


@dataclass(frozen=True)
class TableFiles:
    """Without a table of nodes, a graph's nodes are the ends of its edges."""

    sheets: dict[Level, Table]
    remarks: Sequence[str] = ()
    faults: Sequence[InputError] = ()  # of whole files that gave no rows
    undirected: bool = False  # the files say so of every edge
    undirected_graphs: Collection[str] = ()
    members: Sequence[Member] = ()  # the files, where the tables are not files themselves

    def is_undirected(self, example: Example) -> bool:
        return self.undirected or example.name in self.undirected_graphs

    def changes(self) -> list[str]:
        return [*self.remarks, *(change for sheet in self.sheets.values() for change in sheet.changes())]

    def examples(self, layout: Sequence[Columns]) -> Iterator[Example]:
        """In the order of the graphs' table, or else of the nodes'. Nodes and edges keep their order."""
        assembler = _Assembler(self.sheets, layout)
        for name, rows in self._grouped():
            yield assembler.example(name, rows)
        for fault in self.faults:
            yield Example(None, [fault], {level: [] for level in LEVELS})

    def _grouped(self) -> Iterator[tuple[str | None, Rows]]:
        with closing(sqlite3.connect("")) as database:
            several = self.sheets["edge"].graph_at is not None
            database.execute("CREATE TABLE rows (graph TEXT, level TEXT, row BLOB)")
            for level in _GRAPHS_FIRST:
                if sheet := self.sheets.get(level):
                    at, encode = sheet.graph_at if several else None, msgspec.msgpack.encode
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
    def __init__(self, sheets: Mapping[Level, Table], layout: Sequence[Columns]) -> None:
        self.sheets = sheets
        self.layout = {level: [each for each in layout if each.field.level == level] for level in LEVELS}
        self.readers = {level: [r for each in self.layout[level] for r in each.readers] for level in LEVELS}
        self.has_types = any(each.field.holds_types for each in self.layout["node"])
        self.hint = "".join(sheet.hint for sheet in sheets.values() if sheet.guessed or sheet.level == "node")

    def example(self, name: str | None, rows: Rows) -> Example:
        faults: list[InputError] = []
        if "node" not in self.sheets:
            rows["node"] = self._ends(rows["edge"])
        try:
            record = self._record(name, rows, faults)
        except InputError as fault:
            return Example(None, [*faults, fault], rows, name or "")
        return Example(record, faults, rows, name or "")

    def _ends(self, edges: list[Row]) -> list[Row]:
        """As rows of a table that holds only ids. Sorted, so that the edges' order does not count."""
        keys = self.sheets["edge"].keys
        names = {identifier(row.cells[at]) for row in edges if not row.fault for at in keys}
        if all(is_number(name) or is_gap(name) for name in names):  # among words, NA may be a name
            names = set(filter(is_number, names))
        return [Row(0, [name]) for name in in_order(names - {""})]

    def _record(self, name: str | None, rows: Rows, faults: list[InputError]) -> GraphRecord:
        """A bad node or edge goes into `faults`. What spoils the whole graph is raised."""
        graph = self._graph_values(name, rows)
        member = self.sheets.get("node", self.sheets["edge"]).member
        member.limits.check_nodes(len(rows["node"]), member)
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
            raise self._about_graph(rows, f"{_graph(name)} is not in {sheet.label}")
        first, *others = rows["graph"]
        if others:
            cause = f"{_graph(name)} is on line {first.line} already"
            raise sheet.error(others[0].fault or cause, others[0].line, sheet.key_position)
        return read_cells(sheet, first, self.readers["graph"])

    def _about_graph(self, rows: Rows, cause: str) -> InputError:
        level = next(level for level in _GRAPHS_FIRST if rows[level] and level in self.sheets)
        sheet, row, count = self.sheets[level], rows[level][0], sum(len(rows[each]) for each in self.sheets)
        others = f" ({count - 1:,} more rows go with this one)" if count > 1 else ""
        return sheet.error((row.fault or cause) + others, row.line, sheet.graph_at)

    def _nodes(self, rows: list[Row], faults: list[InputError]) -> tuple[dict[str, int], list[list[Any]]]:
        if "node" not in self.sheets:
            names = [row.cells[0] for row in rows]
            return {name: number for number, name in enumerate(names)}, [[name] for name in names]
        sheet, at = self.sheets["node"], self.sheets["node"].key_position
        numbers: dict[str, int] = {}
        values: list[list[Any]] = []
        for row in rows:
            try:
                read, name = read_cells(sheet, row, self.readers["node"]), identifier(row.cells[at])
                if not name or name in numbers:
                    cause = f"node {name!r} is listed twice" if name else "there is no node_id"
                    cause += "; ids must differ between types too" * bool(name and self.has_types)
                    raise sheet.error(cause + sheet.hint, row.line, at)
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
                cause = f"{_graph(name)} has no node {text!r}{self.hint}"
                raise ValueError(cause if text else "the edge lacks this end")
            return number

        readers = [*((at, node_number) for at in self.sheets["edge"].keys), *self.readers["edge"]]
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
