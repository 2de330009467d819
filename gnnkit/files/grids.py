"""The ways in which a file falls into rows of cells: by a delimiter, by white space, or as a worksheet."""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.files.archives import WORKBOOK_ENDINGS, Member
from gnnkit.files.text import read_lines
from gnnkit.files.workbooks import read_workbook

DELIMITERS = ",\t;|"
WHITE_SPACE = " "

_LINES_SEARCHED = 50
_COMMENTS_SEARCHED = 1000
_COMMENT = re.compile(r"\s*#+(\s|$)")  # without the space, it may be an id such as a hashtag
_MARKED = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//)")  # but not a spreadsheet's #N/A or #REF!
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|#(?:\s.*)?$|(\{.*\}|\[[^\]]*\](?!\S)|\S+)')


class Record(NamedTuple):
    """One row's cells, and the lines that it spans."""

    line: int
    last_line: int
    cells: list[str]
    comment: bool = False  # certainly one, however many cells it has

    @property
    def marked(self) -> bool:
        """Whether it starts as comments do."""
        return self.comment or bool(self.cells and _MARKED.match(self.cells[0]))

    @property
    def blank(self) -> bool:
        return not any(map(str.strip, self.cells))


class Grid(ABC):
    delimiter = ","
    title = ""  # of a worksheet that is one of several
    openings: list[Record]  # each of the first lines that is not blank, read as if a row began there

    @abstractmethod
    def records(self, after: int) -> Iterator[Record]:
        """The rows below a line."""


class Cells(Grid):
    """Rows that are held in memory."""

    def __init__(self, rows: Sequence[list[str]], title: str = "") -> None:
        self.rows, self.title = rows, title
        self.openings = list(islice((each for each in self.records(0) if not each.blank), _LINES_SEARCHED))

    def records(self, after: int) -> Iterator[Record]:
        for line, cells in enumerate(islice(self.rows, after, None), after + 1):
            yield Record(line, line, cells, bool(cells and _COMMENT.match(cells[0]) and not any(cells[1:])))


class _Delimited(Grid):
    def __init__(self, member: Member, delimiter: str, head: list[str]) -> None:
        self.member, self.delimiter, self.openings = member, delimiter, []
        for start, text in enumerate(head):
            with suppress(csv.Error):
                reader = self._parse(islice(head, start, None))
                record = Record(start + 1, 0, next(reader), bool(_COMMENT.match(text)))
                if not record.blank:
                    self.openings.append(record._replace(last_line=start + reader.line_num))

    def records(self, after: int) -> Iterator[Record]:
        line, spanned = after + 1, []

        def lines() -> Iterator[str]:
            for text in islice(read_lines(self.member), after, None):
                spanned.append(text)
                yield "#" if len(spanned) == 1 and _COMMENT.match(text) else text  # its quotes open nothing

        try:
            for cells in self._parse(lines()):
                if len(spanned) > 1:  # a stray quote would swallow the rows after it
                    list(self._parse(spanned, strict=True))
                yield Record(line, line + len(spanned) - 1, cells, bool(_COMMENT.match(spanned[0])))
                line += len(spanned)
                spanned.clear()
        except csv.Error as error:
            cause = f"a quote is never closed, or a cell is too long ({error})"
            raise InputError(cause, path=str(self.member), line=line) from error

    def _parse(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


class _Spaced(Grid):
    """Quotes and brackets keep a cell together, and a `#` on its own ends the row."""

    delimiter = WHITE_SPACE

    def __init__(self, member: Member, head: list[str]) -> None:
        self.member = member
        self.openings = [self._record(line, text) for line, text in enumerate(head, 1) if text.strip()]

    def records(self, after: int) -> Iterator[Record]:
        for line, text in islice(enumerate(read_lines(self.member), 1), after, None):
            yield self._record(line, text)

    @staticmethod
    def _record(line: int, text: str) -> Record:
        if _COMMENT.match(text):
            return Record(line, line, text.split(), comment=True)
        words = (word for word in _WORD.finditer(text.strip()) if word.lastindex)
        return Record(line, line, [word[2] or word[1].replace('""', '"') for word in words])


def grids_of(member: Member) -> list[Grid]:
    """Each worksheet of a workbook, or each way to split a text file."""
    grids: list[Grid]
    if member.name.lower().endswith(WORKBOOK_ENDINGS):
        sheets = read_workbook(member)
        grids = [Cells(rows, title if len(sheets) > 1 else "") for title, rows in sheets.items()]
    else:
        head = _head(member)
        grids = [*(_Delimited(member, delimiter, head) for delimiter in DELIMITERS), _Spaced(member, head)]
    if not any(grid.openings for grid in grids):
        raise InputError("the file is empty", path=str(member))
    return grids


def _head(member: Member) -> list[str]:
    lines, others = [], 0
    for text in islice(read_lines(member), _COMMENTS_SEARCHED):
        lines.append(text)
        others += not _MARKED.match(text)
        if others == _LINES_SEARCHED:
            break
    return lines
