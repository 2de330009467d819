"""networkx's edge lists, which end each line with a dictionary: `1 2 {'weight': 0.5}`."""

import ast
from collections.abc import Iterator, Mapping

from gnnkit.core.errors import InputError
from gnnkit.files.archives import Member
from gnnkit.files.grids import Grid, Record
from gnnkit.files.sheets import Header


def with_attribute_columns(member: Member, header: Header) -> Header:
    """With a column for each key of the dictionaries, if the list has them."""
    first = next(each for each in header.grid.openings if each.line == header.line)
    if len(first.cells) != 3 or not first.cells[2].startswith("{"):
        return header
    grid = _Unpacked(member, header)
    return header._replace(grid=grid, cells=[*header.cells[:2], *map(str, grid.names)])


class _Unpacked(Grid):
    def __init__(self, member: Member, header: Header) -> None:
        self.member, self.packed = member, header.grid
        self.delimiter, self.openings = header.grid.delimiter, header.grid.openings
        records = self.packed.records(header.last_line)
        self.names = list({name: None for record in records for name in self._attributes(record) or ()})

    def records(self, after: int) -> Iterator[Record]:
        for record in self.packed.records(after):
            if (held := self._attributes(record)) is not None:
                values = ("" if held.get(name) is None else str(held[name]) for name in self.names)
                record = record._replace(cells=[*record.cells[:2], *values])
            yield record

    def _attributes(self, record: Record) -> Mapping[object, object] | None:
        if len(record.cells) != 3 or (record.marked and not record.cells[2].startswith("{")):
            return None
        try:
            return dict(ast.literal_eval(record.cells[2]))
        except (ValueError, SyntaxError, TypeError, RecursionError) as error:
            cause = f"{record.cells[2][:60]!r} is no dictionary of plain numbers and texts"
            raise InputError(cause, path=str(self.member), line=record.line) from error
