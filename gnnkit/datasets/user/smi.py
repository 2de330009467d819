"""A `.smi` file as a sheet: a SMILES on each line, then a name or further columns."""

import re
from collections.abc import Iterator
from itertools import islice

from gnnkit.core.errors import InputError
from gnnkit.datasets.user import molecules
from gnnkit.files.archives import Member
from gnnkit.files.grids import WHITE_SPACE, Grid, Record, grids_of
from gnnkit.files.sheets import Header, Sheet, heading_key
from gnnkit.files.text import read_lines

_LINES_SEARCHED = 50
_FIRST_WORD = re.compile(r'\s*"?([^\s,;|"]*)"?([,;|]?)')
_CELL = re.compile(r'"([^"]*)"|(\S+(?: \|\S*\|(?!\S))?)')  # the bars hold a CXSMILES's extension


class _Lines(Grid):
    """Tabs part the cells of a line that has any. Of just two columns, the second is the rest of the line."""

    delimiter = WHITE_SPACE

    def __init__(self, member: Member, width: int | None = None) -> None:
        self.member, self.width = member, width
        self.openings = list(islice((each for each in self.records(0) if not each.blank), _LINES_SEARCHED))

    def records(self, after: int) -> Iterator[Record]:
        for line, text in islice(enumerate(read_lines(self.member), 1), after, None):
            if "\t" in text.strip():
                cells = [cell.strip().strip('"') for cell in text.rstrip("\r\n").split("\t")]
            else:
                cells = [quoted or bare for quoted, bare in _CELL.findall(text)]
            if self.width == 2:
                cells = [*cells[:1], " ".join(cells[1:]).strip()]
            yield Record(line, line, cells, comment=text.lstrip().startswith("#"))


def starts_with_molecule(member: Member) -> bool:
    first = next((line.split()[0] for line in read_lines(member) if line.strip()), "")
    return molecules.is_smiles(first)


def open_smi(member: Member, column: str | None) -> Sheet:
    key, lines = column or "smiles", _Lines(member)
    if not lines.openings:
        raise InputError("the file is empty", path=str(member))
    first, headers = None, []
    for record in lines.openings:
        if molecules.is_smiles(_first_word(record)[1]):
            first = record
            break
        if heading_key(key) in heading_key("".join(record.cells)):
            headers.append(record)
    # A comment is the header only if it starts with the column's name.
    headers = [
        each for each in headers if not each.comment or heading_key(_words(each)[0]) == heading_key(key)
    ]
    if not headers and column is None:
        return _without_header(member, lines, first)
    if not headers or re.search(r"[,;|\t]", next(islice(read_lines(member), headers[-1].line - 1, None))):
        return Sheet(member, key, loosely=not column)
    line, headings = headers[-1].line, _words(headers[-1])
    return Sheet(member, key, header=Header(_Lines(member, len(headings)), line, line, headings))


def _first_word(record: Record) -> re.Match[str]:
    found = _FIRST_WORD.match(record.cells[0])
    assert found
    return found


def _words(record: Record) -> list[str]:
    return " ".join(record.cells).lstrip("# ").split() or [""] if record.comment else record.cells


def _without_header(member: Member, lines: _Lines, first: Record | None) -> Sheet:
    """No line is taken for a title, since a mistyped first molecule looks the same."""
    delimiter = _first_word(first)[2] if first else ""
    grid = next(each for each in grids_of(member) if each.delimiter == delimiter) if delimiter else lines
    widths = {len(each.cells) for each in grid.records(0) if not (each.blank or each.comment)} or {1}
    width = max(widths) if delimiter or len(widths) == 1 else 2
    headings = ["smiles", "name", *(f"column {number}" for number in range(3, width + 1))][:width]
    return Sheet(
        member, "smiles", header=Header(grid if delimiter else _Lines(member, width), 1, 0, headings)
    )
