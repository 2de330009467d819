"""Which line of a table is its header, if it has one, and which of its columns hold the ids."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.data.cells import identifier, is_gap, is_number
from gnnkit.data.schema import Level
from gnnkit.datasets.user.tables.edge_attributes import with_attribute_columns
from gnnkit.files.archives import Limits, Member
from gnnkit.files.grids import WHITE_SPACE, Grid, Record
from gnnkit.files.sheets import Header, best_header, comments_only, heading_key, possible_headers

GRAPH_ID = "graph_id"
KEYS: dict[Level, tuple[str, ...]] = {
    "node": ("node_id",),
    "edge": ("src_id", "dst_id"),
    "graph": (GRAPH_ID,),
}

# The likeliest first: beside `from` and `to`, a column named `source` says where the row came from.
_ENDS = (
    "src dst, src dest, src tgt, src trg, from to, source destination, source dest, source target, "
    "src target, origin destination, sender receiver, sender recipient, node1 node2, nodea nodeb, "
    "id1 id2, head tail, u v"
)
_USUAL: dict[Level, list[tuple[str, ...]]] = {
    "node": [(name,) for name in ("nodeid", "id", "node", "vertexid", "vertex", "nodename", "name")],
    "edge": [
        tuple(end + suffix for end in pair.split())
        for pair in _ENDS.split(", ")
        for suffix in ("id", "", "node", "nodeid")
    ],
    "graph": [("graphid",), ("graph",), ("id",)],
}
_SPACED_NUMBERS = re.compile(r"[\d.]+(\s+[\d.]+)+")


class Naming(Limits, frozen=True, kw_only=True):
    """The id columns, by heading or by number from 1. `header` is for tables without a usual heading."""

    node_id: str | None = None
    src_id: str | None = None
    dst_id: str | None = None
    graph_id: str | None = None
    header: bool | None = None


class Start(NamedTuple):
    header: Header
    keys: tuple[int, ...]  # the columns of the level's KEYS
    graph_at: int | None
    guessed: bool = False  # the ids are taken to be the first columns


Known = Callable[[], Collection[str]]


def has_usual_header(grids: Sequence[Grid], level: Level) -> bool:
    return any(_by_heading(each, level, Naming()) for each in possible_headers(grids))


def find_start(
    member: Member, grids: Sequence[Grid], level: Level, naming: Naming, known: Known | None
) -> Start:
    """`known` gives the ids that other tables use, which tell a first row from a header."""
    headed = [each for each in possible_headers(grids) if _by_heading(each, level, naming)]
    if not headed:
        return _by_position(member, grids, level, naming, known)
    header = best_header(member, headed, grids)
    keys = _by_heading(header, level, naming)
    return Start(header, keys, keys[0] if level == "graph" else _graph_column(header, naming))


def _position(header: Header, name: str) -> int | None:
    keys = list(map(heading_key, header.cells))
    if heading_key(name) in keys:
        return keys.index(heading_key(name))
    return int(name) - 1 if name.isdecimal() and 0 < int(name) <= len(keys) else None


def _graph_column(header: Header, naming: Naming) -> int | None:
    return _position(header, naming.graph_id or GRAPH_ID)


def _by_heading(header: Header, level: Level, naming: Naming) -> tuple[int, ...]:
    given = [getattr(naming, key) for key in KEYS[level]]
    held = {heading_key(cell): at for at, cell in reversed(list(enumerate(header.cells)))}
    for usual in _USUAL[level]:
        names = [heading_key(own or name) for own, name in zip(given, usual, strict=True)]
        if all(name in held and not name.isdecimal() for name in names) and len({*names}) == len(names):
            keys = tuple(held[name] for name in names)
            return () if level == "edge" and _ends_recur(header, keys) else keys
    return ()


def _ends_recur(header: Header, keys: Sequence[int]) -> bool:
    """In a graph of words or letters, `from to` and `u v` are edges."""
    ends = {header.cells[at] for at in keys}
    others = (each.cells for each in header.grid.openings if not each.marked and each.cells != header.cells)
    return any(cells[at] in ends for cells in others if len(cells) == len(header.cells) for at in keys)


def _by_position(
    member: Member, grids: Sequence[Grid], level: Level, naming: Naming, known: Known | None
) -> Start:
    if grids[0].openings and grids[0].openings[0].cells[0].startswith("%%MatrixMarket"):
        cause = "this is a Matrix Market file, whose line of sizes is no edge; delete the lines down to it"
        raise InputError(cause, path=str(member))
    filled = [grid for grid in grids if _rows(grid)]
    if not filled:
        raise InputError("it holds only comments", path=str(member))
    grid = max(filled, key=_fit)
    rivals = [each.title for each in filled if each.title and _width(each) > 1]
    if len(rivals) > 1:
        cause = f"the worksheets {rivals[0]!r} and {rivals[1]!r} could both hold the {level}s"
        raise InputError(f"{cause}; give that one the title {level}s", path=str(member))
    width = _width(grid)
    first, *below = _without_titles(_rows(grid), width)
    written = Header(grid, first.line, first.last_line, first.cells)
    named = any(name and not name.isdecimal() for name in (getattr(naming, key) for key in KEYS[level]))
    keys, graph_at = _id_columns(member, written, level, naming)
    if naming.header is not None:
        is_header = naming.header
    else:
        is_header = named or _is_header(member, written, below, keys, known)
    header = written if is_header else _invented(grid, first, width, level, keys, graph_at)
    if level == "edge" and not is_header:
        header = with_attribute_columns(member, header)
    header = header._replace(unread=[each.title for each in grids if each.title != grid.title])
    return Start(header, keys, graph_at, not all(getattr(naming, key) for key in KEYS[level]))


def _rows(grid: Grid) -> list[Record]:
    strict = comments_only(grid)
    return [each for each in grid.openings if not (each.marked if strict else each.comment)]


def _extent(record: Record) -> int:
    return max(at for at, cell in enumerate(record.cells, 1) if cell.strip())


def _width(grid: Grid) -> int:
    """Of most rows, less the last columns where no row fills them."""
    lengths = Counter(len(each.cells) for each in reversed(_rows(grid)))
    usual = lengths.most_common(1)[0][0]
    return max(_extent(each) for each in _rows(grid) if len(each.cells) == usual)


def _fit(grid: Grid) -> tuple[bool, bool, float]:
    """Of equals the first wins, so a comma inside a cell must be seen to spoil its grid."""
    rows, width = _rows(grid), _width(grid)
    last = rows[-1].cells
    torn = _SPACED_NUMBERS.fullmatch(last[0].strip()) or any(
        cell.count(opening) != cell.count(closing) for cell in last for opening, closing in ("[]", "{}")
    )
    torn = torn or (grid.delimiter in ",\t" and ";" in last[0])
    share = sum(_extent(each) <= width <= len(each.cells) for each in rows) / len(rows)
    return width > 1, not torn, min(share, 0.5 if grid.delimiter == WHITE_SPACE else 0.6)


def _without_titles(rows: list[Record], width: int) -> list[Record]:
    for at, row in enumerate(rows):
        filled = [cell.strip() for cell in row.cells if cell.strip()]
        signs = len(filled) >= min(width, 2), _extent(row) <= width <= len(row.cells), is_number(filled[0])
        if sum(signs) >= 2:
            return rows[at:]
    return rows


def _id_columns(
    member: Member, first: Header, level: Level, naming: Naming
) -> tuple[tuple[int, ...], int | None]:
    given = {key: _position(first, name) for key in KEYS[level] if (name := getattr(naming, key))}
    graph_at = _graph_column(first, naming)
    taken = {*given.values(), graph_at}
    free = (at for at, cell in enumerate(first.cells) if cell.strip() and at not in taken)
    keys = []
    for key in KEYS[level]:
        at = given.get(key) if key in given else next(free, None)
        if at is None and key in given:
            name = getattr(naming, key)
            cause = f"there is no column {name!r} for {key}. {suggest(name, filter(None, first.cells))}"
        elif at is None:
            cause = f"an edge needs two ids, and the row is {first.grid.delimiter.join(first.cells)[:80]!r}"
        elif at in keys:
            cause = "src_id and dst_id name the same column"
        else:
            keys.append(at)
            continue
        raise InputError(cause, path=str(member), line=first.line)
    return tuple(keys), keys[0] if level == "graph" else graph_at


def _is_header(
    member: Member, first: Header, below: Sequence[Record], keys: Sequence[int], known: Known | None
) -> bool:
    cells = [cell.strip() for cell in first.cells]
    if not cells[0] and any(each.cells[0].strip() for each in below):
        return True  # pandas gives its index no heading
    if all(is_number(cell) or is_gap(cell) for cell in cells):
        return False
    ids = {identifier(cells[at]) for at in keys}
    if not ids.isdisjoint(_ids_below(first, keys)) or (known and not ids.isdisjoint(known())):
        return False
    columns = [
        {each.cells[at].strip() for each in below if at < len(each.cells)} - {""} for at in range(len(cells))
    ]
    for cell, column in zip(cells, columns, strict=True):
        if not (is_number(cell) or is_gap(cell)) and 2 * sum(map(is_number, column)) > len(column):
            return True
    if any(is_number(cell) or cell in column for cell, column in zip(cells, columns, strict=True)):
        return False
    if known:
        return True
    raise InputError(
        f"{', '.join(cells)[:80]!r} could be a header or a row; add --set header=true or --set header=false",
        path=str(member),
        line=first.line,
    )


def _ids_below(first: Header, keys: Sequence[int]) -> Iterator[str]:
    for record in first.grid.records(first.last_line):
        with suppress(IndexError):
            if record.cells != first.cells:
                yield from (identifier(record.cells[at]) for at in keys)


def _invented(
    grid: Grid, first: Record, width: int, level: Level, keys: Sequence[int], graph_at: int | None
) -> Header:
    names = {} if graph_at is None else {graph_at: GRAPH_ID}
    names.update(zip(keys, KEYS[level], strict=True))
    others = [at for at in range(width) if at not in names]
    last = (cell.strip() for each in _rows(grid) for cell in each.cells[width - 1 : width])
    if level == "edge" and others == [width - 1] and any(map(is_number, last)):
        names[width - 1] = "weight"
    return Header(
        grid, first.line, first.line - 1, [names.get(at, f"column {at + 1}") for at in range(width)]
    )
