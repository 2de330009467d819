"""CSV and TSV files as people save them, read one row at a time."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.core.text import counted
from gnnkit.files.archives import Member
from gnnkit.files.text import first_lines, read_lines

ENDINGS = (".csv", ".tsv", ".txt")

_DELIMITERS = ",\t;|"
_LINES_SEARCHED = 50


class Row(NamedTuple):
    """`cells` are as written, one for each column. `fault` says why they cannot be trusted."""

    line: int
    cells: list[str]
    fault: str | None = None


def _key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading).casefold()


class Sheet:
    """The header is the line with a column named `key_column`, and that line decides the delimiter.

    With `loosely`, a heading that only contains the name will do. `hint` ends the error if none does.
    """

    def __init__(self, member: Member, key_column: str, *, loosely: bool = False, hint: str = "") -> None:
        self.member, self._blank_rows = member, 0
        self._joined_rows, self._first_joined = 0, ""
        lines = first_lines(member, _LINES_SEARCHED)
        candidates = list(_possible_headers(lines, _key(key_column), loosely))
        if not candidates:
            first = next((line.strip() for line in lines if line.strip()), None)
            if first is None:
                raise self.error("the file is empty")
            raise self.error(f"no header with a column {key_column!r}: it starts {first[:80]!r}{hint}")
        _, self.delimiter, self.header_line, self._header_end, cells = max(candidates, key=lambda c: c[0])
        self.headings = [cell.strip() for cell in cells]
        self._named_width = max(at for at, heading in enumerate(self.headings, 1) if heading)
        self._title_lines = sum(bool(line.strip()) for line in lines[: self.header_line - 1])
        self.key_position = self._locate_key(key_column)

    def error(self, cause: str, line: int | None = None, position: int | None = None) -> InputError:
        column = None if position is None else self.headings[position]
        return InputError(cause, path=str(self.member), line=line, column=column)

    def name(self, position: int) -> str:
        """A heading as it is stored, so that its letter case does not make another dataset."""
        return " ".join(self.headings[position].lower().split())

    def find(self, name: str) -> int | None:
        found = [at for at, heading in enumerate(self.headings) if heading and _key(heading) == _key(name)]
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
        width, gap = len(self.headings), None
        self._blank_rows = self._joined_rows = 0
        for line, cells in self._records():
            if not any(map(str.strip, cells)):
                gap = gap or line
                continue
            if gap:
                self._blank_rows += 0 if keep_gaps else line - gap
                yield from (Row(blank, [""] * width) for blank in range(gap, line) if keep_gaps)
                gap = None
            fault = None
            if len(cells) < self._named_width or any(map(str.strip, cells[width:])):
                fault = f"{counted(len(cells), 'cell')}, but the header has {self._named_width}"
                if len(cells) > width and self.delimiter == ",":
                    fault += "; a cell with a comma in it, a decimal one too, needs quotes"
            yield Row(line, (cells + [""] * width)[:width] if len(cells) != width else cells, fault)

    def changes(self) -> list[str]:
        """Where the last reading did not make a row of each line."""
        passed = {"line": (self._title_lines, " above the header"), "blank row": (self._blank_rows, "")}
        changes = [
            f"Passed over {counted(count, noun)}{where} in {self.member.name}."
            for noun, (count, where) in passed.items()
            if count
        ]
        if self._joined_rows:
            more = f", and {counted(self._joined_rows - 1, 'more row')} likewise" * (self._joined_rows > 1)
            changes.append(
                f"Quotes join lines {self._first_joined} of {self.member.name} into one row{more}."
            )
        return changes

    def _locate_key(self, name: str) -> int:
        if (exact := self.find(name)) is not None:
            return exact
        found = [at for at, heading in enumerate(self.headings) if _key(name) in _key(heading)]
        if len(found) > 1:
            first, second = (self.headings[at] for at in found[:2])
            cause = f"{first!r} and {second!r} could both be meant; choose with --set {name}_column=NAME"
            raise self.error(cause, self.header_line)
        return found[0]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        line, spanned = self._header_end + 1, []

        def lines() -> Iterator[str]:
            for text in islice(read_lines(self.member), self._header_end, None):
                spanned.append(text)
                yield text

        try:
            for cells in _parse(lines(), self.delimiter):
                if len(spanned) > 1:  # a stray quote would swallow the rows after it
                    list(_parse(spanned, self.delimiter, strict=True))
                    self._first_joined = self._first_joined or f"{line} to {line + len(spanned) - 1}"
                    self._joined_rows += 1
                yield line, cells
                line += len(spanned)
                spanned.clear()
        except csv.Error as error:
            raise self.error(f"a quote is never closed, or a cell is too long ({error})", line) from error


def _parse(lines: Iterator[str] | Sequence[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _possible_headers(
    lines: list[str], key: str, loosely: bool
) -> Iterator[tuple[tuple[bool, bool, int, int], str, int, int, list[str]]]:
    """Each with its rank, its delimiter, and its first and last line.

    A title ranks low by its few cells, and a row that mentions the key by its numbers.
    """
    for delimiter in _DELIMITERS:
        for start in range(len(lines)):
            with suppress(csv.Error):
                reader = _parse(lines[start:], delimiter)
                cells = next(reader)
                keys = [_key(cell) for cell in cells if cell.strip()]
                if key in keys or (loosely and any(key in each for each in keys)):
                    words = sum(any(map(str.isalpha, each)) for each in keys)
                    rank = (key in keys, len(keys) > 1, words, -start)
                    yield rank, delimiter, start + 1, start + reader.line_num, cells
