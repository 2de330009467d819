"""Which of the user's files, or worksheets, holds the nodes, the edges and the graphs."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.data.cells import identifier
from gnnkit.data.schema import LEVELS, Level
from gnnkit.datasets.user.tables.assembly import TableFiles
from gnnkit.datasets.user.tables.graph_files import graph_files_in, read_graph_files
from gnnkit.datasets.user.tables.headers import GRAPH_ID, Naming, Start, find_start, has_usual_header
from gnnkit.datasets.user.tables.summaries import set_summaries_aside
from gnnkit.datasets.user.tables.table import Table
from gnnkit.datasets.user.targets import listed
from gnnkit.files.archives import WORKBOOK_ENDINGS, Archive, Member
from gnnkit.files.grids import Grid, grids_of
from gnnkit.files.sheets import ENDINGS
from gnnkit.files.text import only_file

_ENDINGS = (*ENDINGS, ".edges", ".edgelist", ".el", ".nodes", ".dat")
_EDGES_SAMPLED = 100
_WORDS: dict[Level, str] = {
    "edge": "(edge|link)(s|list)?",
    "node": "node(s|list)?|vertices|vertex",
    "graph": "graphs",
}


class _Place(NamedTuple):
    member: Member
    name: str
    grids: Callable[[], Sequence[Grid]]


def has_tables(archive: Archive) -> bool:
    return bool(graph_files_in(archive)) or any(archive.matching(f"nodes{ending}") for ending in ENDINGS)


def open_tables(archive: Archive | None, named: Mapping[Level, Archive], naming: Naming) -> TableFiles:
    """`named` are the files of `--edges` and the like. `archive`, that of `--from`, holds any others."""
    places = {level: _named_place(level, each) for level, each in named.items()}
    unread: list[str] = []
    if archive is not None:
        if not named and graph_files_in(archive) and not archive.matching("edges.*"):
            return read_graph_files(archive)
        places = {**_places_in(archive, needs_edges="edge" not in places), **places}
        read = [place.member for place in places.values()]
        unread = [each.name for each in archive.members if each.name not in (one.name for one in read)]
    if "edge" not in places:
        raise InputError("name the edges with --edges FILE, or a folder of tables with --from PATH")
    tables = _tables(places, naming)
    _find_graph_ids(tables, naming)
    set_summaries_aside(list(tables.values()))
    return TableFiles(tables, remarks=[f"Did not read {listed(unread)}."] if unread else [])


def open_pairs(archive: Archive, naming: Naming, nodes: Collection[str]) -> Table:
    """A lone table of edges among `nodes`, which tell its first row from a header."""
    place = _named_place("edge", archive)
    return Table(place.member, "edge", find_start(place.member, place.grids(), "edge", naming, lambda: nodes))


def _named_place(level: Level, archive: Archive) -> _Place:
    member = only_file(archive, *_ENDINGS)
    if graph_files_in(archive):
        raise InputError(f"this is a whole graph; name it with --from, not --{level}s", path=str(member))
    grids = grids_of(member)
    titled = [grid for grid in grids if _level_named(grid.title) == level]
    return _Place(member, member.name, lambda: titled if len(titled) == 1 else grids)


def _level_named(name: str) -> Level | None:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return next((level for level, word in _WORDS.items() if any(re.fullmatch(word, w) for w in words)), None)


def _offered(archive: Archive) -> list[_Place]:
    """The files that may be tables, or the worksheets of a single workbook."""
    sheets = [each for each in archive.members if each.name.lower().endswith(_ENDINGS)]
    members = archive.members if len(archive.members) == 1 else sheets
    # A file is often kept beside its own gzipped copy.
    members = list({each.path.with_name(each.name): each for each in reversed(members)}.values())[::-1]
    files = [_Place(each, each.name, cache(partial(grids_of, each))) for each in members]
    is_workbook = len(members) == 1 and members[0].name.lower().endswith(WORKBOOK_ENDINGS)
    if is_workbook and len(grids := files[0].grids()) > 1:
        return [_Place(members[0], grid.title, [grid].copy) for grid in grids]
    return files


def _places_in(archive: Archive, *, needs_edges: bool) -> dict[Level, _Place]:
    """By their names; failing that, the edges by their headings, and a single other table as the nodes."""
    offered = _offered(archive)
    exact = {
        level: [p for p in offered if PurePosixPath(p.name).stem.lower() == f"{level}s"] for level in LEVELS
    }
    loose = [] if exact["node"] and exact["edge"] else offered
    places: dict[Level, _Place] = {}
    for level in LEVELS:
        found = exact[level] or [each for each in loose if _level_named(each.name) == level]
        if len(found) > 1:
            first, second = (
                each.member.path if len(archive.members) > 1 else each.name for each in found[:2]
            )
            cause = (
                f"it holds both {first} and {second}; keep one, or name the files with --edges and --nodes"
            )
            raise InputError(cause, path=str(archive))
        places.update({level: found[0]} if found else {})
    others = [each for each in offered if each not in places.values() and "readme" not in each.name.lower()]
    if needs_edges and "edge" not in places:
        found = others if len(others) == 1 else [p for p in others if has_usual_header(p.grids(), "edge")]
        if len(found) != 1:
            cause = archive.lacks("edges.csv").cause
            raise InputError(f"{cause}. Name the files with --edges and --nodes", path=str(archive))
        places["edge"] = others.pop(others.index(found[0]))
    if "node" not in places and len(others) == 1 and has_usual_header(others[0].grids(), "node"):
        places["node"] = others[0]
    return places


def _tables(places: Mapping[Level, _Place], naming: Naming) -> dict[Level, Table]:
    grids = {level: place.grids() for level, place in places.items()}

    def cells_of_nodes() -> set[str]:
        """Before their id column is known, an edge's end may be any of a node's cells but its heading."""
        rows = (each for grid in grids["node"] for each in grid.records(0))
        return {identifier(cell) for each in rows for cell in each.cells[:3] if each.line > 1}

    def start(level: Level, known: Callable[[], set[str]] | None) -> Table:
        member = places[level].member
        return Table(member, level, find_start(member, grids[level], level, naming, known))

    edges = start("edge", cells_of_nodes if "node" in places else None)
    tables = {
        level: edges if level == "edge" else start(level, edges.ids) for level in LEVELS if level in places
    }
    nodes = tables.get("node")
    if nodes and nodes.hint and not naming.node_id and (at := _column_of_ends(nodes, edges)) is not None:
        tables["node"] = Table(nodes.member, "node", Start(nodes.header, (at,), nodes.graph_at, guessed=True))
    return tables


def _column_of_ends(nodes: Table, edges: Table) -> int | None:
    """Where the likely id column has none of the first edges' ends, the only other that has them all."""
    first = (row for row in islice(edges.rows(), _EDGES_SAMPLED) if not row.fault)
    ends = {identifier(row.cells[at]) for row in first for at in edges.keys}
    if not ends or not nodes.header.written:
        return None
    if any(identifier(row.cells[nodes.key_position]) in ends for row in nodes.rows()):
        return None
    found: dict[int, set[str]] = {at: set() for at in range(nodes.width) if at not in nodes.id_positions}
    for row in nodes.rows():
        for at, names in found.items():
            if (name := identifier(row.cells[at])) in ends:
                names.add(name)
    holding = [at for at, names in found.items() if names == ends]
    return holding[0] if len(holding) == 1 else None


def _find_graph_ids(tables: Mapping[Level, Table], naming: Naming) -> None:
    """One graph needs no graph_id, but then no file may have it."""
    within = [table for table in tables.values() if table.level != "graph"]
    for table in within:
        # Where nothing else shows that there are several graphs, a column named `graph` is an input.
        if table.graph_at is None and not naming.graph_id and ("graph" in tables or "node" not in tables):
            table.graph_at = table.find("graph")
    if naming.graph_id or any(table.graph_at is not None for table in tables.values()):
        for table in within:
            if table.graph_at is None:
                raise table.lacks(GRAPH_ID, naming.graph_id or GRAPH_ID)
