"""CSV, TSV, spaced and .xlsx files as people save them, read one row at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.core.text import counted
from gnnkit.files.archives import WORKBOOK_ENDINGS, Member
from gnnkit.files.grids import WHITE_SPACE, Grid, Record, grids_of

ENDINGS = (".csv", ".tsv", ".txt", *WORKBOOK_ENDINGS)
SMI_ENDINGS, SDF_ENDINGS = (".smi", ".smiles", ".ism", ".cxsmiles"), (".sdf", ".sd", ".mol")
MOLECULE_ENDINGS = (*SMI_ENDINGS, *SDF_ENDINGS)  # these are read as sheets too, with RDKit


class Row(NamedTuple):
    """`cells` are as written, one for each column. `fault` says why they cannot be trusted."""

    line: int
    cells: list[str]
    fault: str | None = None


class Header(NamedTuple):
    """Where a sheet starts. Headings that the file does not hold have a `last_line` above their `line`."""

    grid: Grid
    line: int
    last_line: int
    cells: list[str]
    unread: Sequence[str] = ()  # the titles of a workbook's other worksheets

    @property
    def written(self) -> bool:
        return self.last_line >= self.line

    @property
    def keys(self) -> list[str]:
        return [heading_key(cell) for cell in self.cells if cell.strip()]


def heading_key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading).casefold()


class Sheet:
    """The header is the line with a column named `key_column`, and that line decides the delimiter.

    With `loosely`, a heading that only contains the name will do. `hint` ends the error if none does.
    A caller that finds the `header` in its own way gives it.
    """

    def __init__(
        self,
        member: Member,
        key_column: str,
        *,
        loosely: bool = False,
        hint: str = "",
        header: Header | None = None,
    ) -> None:
        self.member = member
        self.header = header = header or _header_with(member, key_column, loosely, hint)
        self.delimiter, self.header_line = header.grid.delimiter, header.line
        self._named_width = max(at for at, cell in enumerate(header.cells, 1) if cell.strip())
        self.headings: list[str] = []
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._add_headings([cell.strip() for cell in header.cells])
        self._passed: Counter[str] = Counter()
        self._joined_rows, self._first_joined, self._marked_rows = 0, "", 0
        self._marks_are_comments = comments_only(header.grid) and (
            not header.written or self.delimiter == WHITE_SPACE
        )
        self.key_position = self._locate_key(key_column)

    @property
    def label(self) -> str:
        """The file's name, and the worksheet's where there are several."""
        return self.member.name + self._worksheet

    def error(self, cause: str, line: int | None = None, position: int | None = None) -> InputError:
        column = None if position is None else self.headings[position]
        return InputError(cause, path=f"{self.member}{self._worksheet}", line=line, column=column)

    def name(self, position: int) -> str:
        """A heading as it is stored, so that its letter case does not make another dataset."""
        return " ".join(self.headings[position].lower().split())

    def find(self, name: str) -> int | None:
        found = self._positions.get(heading_key(name), [])
        if len(found) > 1:
            cause = f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one"
            raise self.error(cause, self.header_line)
        return found[0] if found else None

    def require(self, name: str) -> int:
        position = self.find(name)
        if position is None:
            hint = suggest(name, filter(None, self.headings))
            raise self.error(f"there is no column {name!r}. {hint}", self.header_line)
        return position

    def rows(self, *, keep_gaps: bool = False) -> Iterator[Row]:
        """The rows under the header, less the blank ones, unless `keep_gaps` keeps those between others."""
        width, gaps = len(self.header.cells), []
        self._passed.clear()
        self._joined_rows, self._first_joined, self._marked_rows = 0, "", 0
        for record in self.header.grid.records(self.header.last_line):
            line, cells = record.line, record.cells
            if record.last_line > line:
                self._first_joined = self._first_joined or f"{line} to {record.last_line}"
                self._joined_rows += 1
            if record.blank:
                gaps.append(line)
                continue
            fault = self._fault(cells)
            if record.marked:
                if record.comment or fault or self._marks_are_comments:
                    self._passed["comment"] += 1
                    continue
                self._marked_rows += 1
            if cells == self.header.cells and self.header.written and width > 1:
                self._passed["repeated header"] += 1
                continue
            if gaps:
                self._passed["blank row"] += 0 if keep_gaps else len(gaps)
                yield from (Row(blank, [""] * width) for blank in gaps if keep_gaps)
                gaps = []
            yield Row(line, (cells + [""] * width)[:width] if len(cells) != width else cells, fault)

    def changes(self) -> list[str]:
        """Where the last reading did not make a row of each line."""
        above = sum(each.line < self.header_line for each in self.header.grid.openings)
        where = " above the header" if self.header.written else " above the first row"
        passed = [counted(above, "line") + where] if above else []
        passed += [counted(count, noun) for noun, count in self._passed.items() if count]
        changes = [f"Passed over {each} in {self.label}." for each in passed]
        if self.header.unread:
            changes.append(f"Read {self.label}, and not {', '.join(map(repr, self.header.unread))}.")
        if self._marked_rows:
            changes.append(
                f"Read {counted(self._marked_rows, 'line')} of {self.label} starting with #, % or // as "
                "rows; a comment starts with '# '."
            )
        if self._joined_rows:
            more = f", and {counted(self._joined_rows - 1, 'more row')} likewise" * (self._joined_rows > 1)
            changes.append(f"Quotes join lines {self._first_joined} of {self.label} into one row{more}.")
        return changes

    @property
    def _worksheet(self) -> str:
        return f"[{self.header.grid.title}]" if self.header.grid.title else ""

    def _add_headings(self, headings: Sequence[str]) -> None:
        for at, heading in enumerate(headings, len(self.headings)):
            if heading:
                self._positions[heading_key(heading)].append(at)
        self.headings += headings

    def _fault(self, cells: list[str]) -> str | None:
        width = len(self.header.cells)
        if len(cells) >= self._named_width and not any(map(str.strip, cells[width:])):
            return None
        others = "the header has" if self.header.written else "the other rows have"
        fault = f"{counted(len(cells), 'cell')}, but {others} {self._named_width}"
        if len(cells) > width and self.delimiter == ",":
            return f"{fault}; a cell with a comma in it, a decimal one too, needs quotes"
        if len(cells) > width and self.delimiter == WHITE_SPACE:
            return f"{fault}; a cell with a space in it needs quotes"
        return fault

    def _locate_key(self, name: str) -> int:
        if (exact := self.find(name)) is not None:
            return exact
        found = [at for at, heading in enumerate(self.headings) if heading_key(name) in heading_key(heading)]
        if len(found) > 1:
            first, second = (self.headings[at] for at in found[:2])
            cause = f"{first!r} and {second!r} could both be meant; choose with --set {name}_column=NAME"
            raise self.error(cause, self.header_line)
        return found[0]


def comments_only(grid: Grid) -> bool:
    """Whether no cell shows that `#` may start a value, as among hashtags."""
    later = (cell for each in grid.openings if not each.comment for cell in each.cells[1:2])
    return not any(re.match(r"#\w", cell) for cell in later)


def possible_headers(grids: Sequence[Grid]) -> Iterator[Header]:
    """Prose splits at spaces too, so a spaced line or a comment must be as wide as the row below it."""
    for grid in grids:
        spaced = grid.delimiter == WHITE_SPACE
        for at, record in enumerate(grid.openings):
            below = next((each for each in grid.openings[at + 1 :] if not each.marked), None)
            if not record.comment and not spaced:
                yield Header(grid, record.line, record.last_line, record.cells)
            cells = _uncommented(record, spaced) if record.marked else record.cells
            fits = len(cells) == len(below.cells) if below else not record.marked
            if (spaced or record.marked) and fits and not (spaced and re.search("[,;|]", "".join(cells))):
                yield Header(grid, record.line, record.last_line, cells)


def _uncommented(record: Record, spaced: bool) -> list[str]:
    first = record.cells[0].lstrip("#%/ ")
    return [first, *record.cells[1:]] if first or not spaced else record.cells[1:]


def best_header(member: Member, headers: Sequence[Header], grids: Sequence[Grid]) -> Header:
    """A title ranks low by its few cells, and a row that mentions a heading by its numbers."""

    def rank(header: Header) -> tuple[bool, bool, int, int]:
        words = sum(any(map(str.isalpha, key)) for key in header.keys)
        return len(header.keys) > 1, header.grid.delimiter != WHITE_SPACE, words, -header.line

    best = max(headers, key=rank)
    for other in headers:
        if other.grid.title != best.grid.title and rank(other)[0] == rank(best)[0]:
            both = f"the worksheets {best.grid.title!r} and {other.grid.title!r} could both be meant"
            raise InputError(f"{both}; hide one, or save the other in a file of its own", path=str(member))
    return best._replace(unread=[grid.title for grid in grids if grid.title != best.grid.title])


def _header_with(member: Member, column: str, loosely: bool, hint: str) -> Header:
    grids, key = grids_of(member), heading_key(column)
    headers = list(possible_headers(grids))
    found = [each for each in headers if key in each.keys]
    if loosely and not found:
        # A spaced line needs the exact name, or a comment that mentions it would be a header.
        found = [h for h in headers if h.grid.delimiter != WHITE_SPACE and any(key in k for k in h.keys)]
    if not found:
        first = next(grid.delimiter.join(grid.openings[0].cells) for grid in grids if grid.openings)
        cause = f"no header with a column {column!r}: it starts {first.strip()[:80]!r}{hint}"
        raise InputError(cause, path=str(member))
    return best_header(member, found, grids)
