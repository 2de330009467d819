"""The TU collection's text format, read into checked arrays."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import normalise
from gnnkit.core.text import counted
from gnnkit.data.cells import Decimal
from gnnkit.data.columns import lacks_reverse, offsets_of
from gnnkit.data.numbers import Table, read_table
from gnnkit.data.records import Array
from gnnkit.data.schema import LEVELS, Level
from gnnkit.datasets.published.tu.numbering import number_graphs, usable_edges
from gnnkit.files.archives import Archive

_INDICATOR = "_graph_indicator.txt"
_NUMBERS_SHOWN = 10


@dataclass(frozen=True)
class TuFiles:
    """A whole collection. `rows` says which lines of the label and attribute files are a graph's."""

    name: str
    labels: dict[Level, Table]
    attributes: dict[Level, Table]
    changes: list[str]
    listed: int  # how many graphs the files number, those without nodes too
    graph_rows: Array
    node_rows: Array
    edge_rows: Array
    node_offsets: Array
    edge_offsets: Array
    src: Array
    dst: Array

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    def structure(self, graph: int) -> tuple[int, Array, Array]:
        edges = slice(*self.edge_offsets[graph : graph + 2])
        return int(self.node_offsets[graph + 1] - self.node_offsets[graph]), self.src[edges], self.dst[edges]

    def rows(self, level: Level, graph: int) -> Array | int:
        if level == "graph":
            return int(self.graph_rows[graph])
        if level == "node":
            return self.node_rows[slice(*self.node_offsets[graph : graph + 2])]
        return self.edge_rows[slice(*self.edge_offsets[graph : graph + 2])]


def set_names(archive: Archive) -> list[str]:
    return sorted({member.name[: -len(_INDICATOR)] for member in archive.matching(f"*{_INDICATOR}")})


def read_tu(
    archive: Archive,
    name: str | None = None,
    *,
    keep_repeats: bool = False,
    decimal: Decimal = "point",
    skip_invalid: bool = False,
) -> TuFiles:
    name = _choose_set(archive, name)
    prefix = glob.escape(name)
    indicator = read_table(archive.require(prefix + _INDICATOR), whole=True, width=1)
    edges = read_table(archive.require(f"{prefix}_A.txt"), whole=True, width=2)
    tables: dict[str, dict[Level, Table]] = {"labels": {}, "attributes": {}}
    for kind, found in tables.items():
        for level in LEVELS:
            if member := archive.find(f"{prefix}_{level}_{kind}.txt"):
                found[level] = read_table(member, whole=kind == "labels", decimal=decimal)
    of_graphs = [found["graph"] for found in tables.values() if "graph" in found]
    owner, graph_rows, listed = number_graphs(indicator, of_graphs, skip_invalid)
    node_counts = np.bincount(owner)
    archive.limits.check_nodes(node_counts.max(), indicator.member)
    usable, of_edges = usable_edges(edges, owner, graph_rows, skip_invalid)

    expected = {"node": len(owner), "edge": len(edges), "graph": listed}
    for level, table in (each for found in tables.values() for each in found.items()):
        if len(table) != expected[level]:
            below = f" below the text {table.title[-1][:40]!r}" if table.title else ""
            cause = f"it has {len(table)} rows{below}, but there are {expected[level]} {level}s"
            raise InputError(cause, path=str(table.member))

    node_rows, node_offsets = np.argsort(owner, kind="stable"), offsets_of(node_counts)
    position = np.argsort(node_rows)
    src, dst = position[edges.values[usable] - 1].T
    edge_values = [found["edge"].values[usable] for found in tables.values() if "edge" in found]
    keys = dst * len(owner) + src
    edge_rows = np.argsort(keys, kind="stable") if keep_repeats else _distinct_edges(keys, edge_values)
    src, dst = src[edge_rows], dst[edge_rows]
    edge_owner = owner[node_rows][dst]
    first = node_offsets[edge_owner]
    titles = [
        f"Passed over the text above the numbers in {table.member.name}: "
        f"{', '.join(repr(line[:40]) for line in table.title)}."
        for table in (indicator, edges, *tables["labels"].values(), *tables["attributes"].values())
        if table.title
    ]
    return TuFiles(
        name,
        tables["labels"],
        tables["attributes"],
        [
            *titles,
            *_without_nodes(np.setdiff1d(np.arange(listed), graph_rows)),
            *of_edges,
            *_changes(len(usable) - len(edge_rows), src, dst, edge_owner, len(owner)),
        ],
        listed,
        graph_rows,
        node_rows,
        usable[edge_rows],
        node_offsets,
        offsets_of(np.bincount(edge_owner, minlength=len(node_counts))),
        src - first,
        dst - first,
    )


def _choose_set(archive: Archive, name: str | None) -> str:
    held = set_names(archive)
    if not held:
        raise archive.lacks(f"NAME{_INDICATOR}")
    matches = [each for each in held if name is None or normalise(each) == normalise(name)]
    if len(matches) != 1:
        instead = f", not {name}" if name else ""
        raise InputError(
            f"it holds {', '.join(held)}{instead}; choose with --set name=NAME", path=str(archive)
        )
    return matches[0]


def _distinct_edges(keys: Array, values: list[Array]) -> Array:
    """Rows in the order of their keys, less any that repeats an edge with the same labels and attributes."""
    columns = [keys, *(column for table in values for column in table.T)]
    order = np.lexsort(columns[::-1])
    keep = np.ones(len(order), dtype=bool)
    keep[1:] = np.any([np.diff(column[order]) != 0 for column in columns], axis=0)
    return order[keep]


def _without_nodes(rows: Array) -> Iterator[str]:
    if len(rows):
        numbers = ", ".join(map(str, rows[:_NUMBERS_SHOWN] + 1)) + ", ..." * (len(rows) > _NUMBERS_SHOWN)
        graphs = counted(len(rows), "graph")
        yield f"Left out {graphs} with a label but no nodes: {numbers} (counting from 1)."


def _changes(repeats: int, src: Array, dst: Array, edge_owner: Array, nodes: int) -> Iterator[str]:
    if not len(src):
        yield "The file of edges is empty, so no graph has any."
    if repeats:
        yield f"Dropped {repeats} lines that repeat an earlier edge."
    one_way = lacks_reverse(src, dst, nodes)
    if one_way.any():
        graphs = np.unique(edge_owner[one_way])
        yield (
            f"TU graphs are undirected, but {one_way.sum()} edges in {len(graphs)} graphs have no reverse "
            f"(first in graph {graphs[0]}, counting from 0). They are kept as one-way edges."
        )
