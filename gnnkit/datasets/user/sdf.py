"""An SDF file as a sheet: a row for each record, with its SMILES, its name and its data items."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.core.text import counted
from gnnkit.datasets.user import molecules
from gnnkit.datasets.user.molecules import Chem
from gnnkit.files.archives import Member
from gnnkit.files.grids import Cells
from gnnkit.files.sheets import Header, Row, Sheet, heading_key
from gnnkit.files.text import first_lines, read_lines

_LINES_SEARCHED = 20
_COUNTS_LINE = re.compile(r"^[ \d]+V[23]000\s*$", re.MULTILINE)
_STRUCTURE_END = re.compile(r"^M  END[ \t]*$", re.MULTILINE)
_ITEM = re.compile(r"^>[^<\n]*<(.+)>.*$", re.MULTILINE)
_HEADER_LINES = 3


class _Entry(NamedTuple):
    line: int
    name: str
    block: str
    items: list[tuple[str, str]]
    fault: str | None


def is_sdf(member: Member) -> bool:
    return bool(_COUNTS_LINE.search("".join(first_lines(member, _LINES_SEARCHED))))


class SdfSheet(Sheet):
    """`rows` leaves the structures unread, as a survey needs none; `with_structures` has them.

    With `column`, the molecules are the SMILES in that data item.
    """

    def __init__(self, member: Member, column: str | None) -> None:
        items: dict[str, str] = {}
        whole = 0
        for entry in _entries(member):
            whole += bool(entry.block)
            for name, _ in entry.items:
                items.setdefault(heading_key(name), name)
        if not whole:
            raise InputError("it holds no SDF record: none has the line 'M  END'", path=str(member))
        own = ["smiles", "name"]
        for at, other in enumerate(("structure", "title")):  # a data item keeps its name
            own[at] = f"record {other}" if own[at] in items else own[at]
        if column and heading_key(column) not in items:
            raise InputError(f"no record has a data item {column!r}", path=str(member))
        self._keys, self._reads_structures, self._with_groups = list(items), not column, 0
        super().__init__(member, column or own[0], header=Header(Cells([]), 1, 0, [*own, *items.values()]))

    def rows(self, *, keep_gaps: bool = False) -> Iterator[Row]:
        return map(self._row, _entries(self.member))

    def with_structures(self) -> Iterator[Row]:
        self._with_groups = 0
        for entry in _entries(self.member):
            row = self._row(entry)
            if self._reads_structures and not row.fault:
                try:
                    molecule = molecules.parse_block(entry.block)
                except ValueError as error:
                    row = row._replace(fault=f"{_called(entry.name)} {error}")
                else:
                    row.cells[0] = Chem.MolToSmiles(molecule)
                    self._with_groups += molecules.has_groups(molecule)
            yield row

    def changes(self) -> list[str]:
        if not self._reads_structures:
            return []
        changes = [f"The coordinates in {self.label} are used only to find the stereochemistry."]
        if self._with_groups:
            records = counted(self._with_groups, "record")
            changes.append(f"Passed over groups of racemic centres, or polymers' brackets, in {records}.")
        return changes

    def _row(self, entry: _Entry) -> Row:
        values = {heading_key(name): value for name, value in entry.items}
        fault = entry.fault
        if not fault and len(values) < len(entry.items):
            fault = f"{_called(entry.name)} has two data items of one name"
        return Row(entry.line, ["", entry.name, *(values.get(key, "") for key in self._keys)], fault)


def _called(name: str) -> str:
    return f"the record {name[:40]!r}" if name else "the record"


def _entries(member: Member) -> Iterator[_Entry]:
    lines = enumerate(read_lines(member), 1)
    for is_end, group in groupby(lines, lambda each: each[1].strip() == "$$$$"):
        numbers, texts = zip(*group, strict=True)
        if not is_end and (text := "".join(texts)).strip():
            yield _entry(numbers[0], text)


def _entry(line: int, text: str) -> _Entry:
    """RDKit's own supplier gives no line numbers, and no data items for a structure that it refuses."""
    structure, *rest = _STRUCTURE_END.split(text)
    if not rest:
        return _Entry(line, "", "", [], "the record has no line 'M  END': it is cut short, or is no molecule")
    # The header is counted back from the atoms, since editors add and drop the blank lines around it.
    counts = _COUNTS_LINE.search(structure)
    above = structure[: counts.start()].count("\n") if counts else _HEADER_LINES
    extra = max(above - _HEADER_LINES, 0)
    name, _, block = ("\n" * (_HEADER_LINES - above) + structure.split("\n", extra)[-1]).partition("\n")
    _, *pieces = _ITEM.split(rest[0])
    items = [(key.strip(), value.strip()) for key, value in zip(pieces[::2], pieces[1::2], strict=True)]
    fault = f"{_called(name.strip())} runs into the next: a line '$$$$' is missing" if rest[1:] else None
    return _Entry(line + extra, name.strip(), f"\n{block}M  END\n", items, fault)
