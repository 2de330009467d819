"""A column that gives each node, or edge, its type. A type's inputs are the columns that its rows fill."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec

from gnnkit.data import cells
from gnnkit.data.cells import MOST_CATEGORIES, Survey
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import LEVELS, Schema
from gnnkit.data.typed import own_rows, spread, type_field
from gnnkit.datasets.user.tables.table import Table
from gnnkit.datasets.user.targets import Columns


class RowTypes:
    def __init__(self, sheet: Table, position: int, surveyed: Iterable[int]) -> None:
        self.sheet, self.position, positions = sheet, position, list(surveyed)
        found = defaultdict[str, dict[int, Survey]](lambda: {at: Survey() for at in positions})
        for row in sheet.rows():
            if not row.fault and (kind := cells.category_name(row.cells[position].strip())):
                for at, column in found[kind].items():
                    column.see(row.cells[at].strip(), row.line)
            if len(found) > MOST_CATEGORIES:
                raise sheet.error(f"over {MOST_CATEGORIES} types are too many", None, position)
        if not found:
            raise sheet.error("it names no type", sheet.header_line, position)
        self.surveys = {kind: found[kind] for kind in cells.in_order(found)}

    def columns(self) -> Columns:
        def refuse(text: str) -> None:
            raise ValueError(f"the {self.sheet.level} has no type")

        names = tuple(self.surveys)
        field = msgspec.structs.replace(
            type_field(self.sheet.level, names), columns=(self.sheet.name(self.position),)
        )
        return Columns(field, [(self.position, cells.category_reader(names, refuse))])

    def filled(self, kind: str, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if self.surveys[kind][at].names - {""}]

    def owned_by(self, kind: str, columns: Columns) -> Columns:
        field = columns.field
        name = field.name if field.role == "target" else f"{kind}.{field.name}"
        return replace(
            columns, field=msgspec.structs.replace(field, name=name, of_type=[*self.surveys].index(kind))
        )

    def targets(self, columns: Columns, positions: Sequence[int]) -> Columns:
        """They are one type's, unless several have them."""
        kinds = [kind for kind in self.surveys if self.filled(kind, positions)]
        return self.owned_by(kinds[0], columns) if len(kinds) == 1 else columns


def without_other_types(record: GraphRecord, schema: Schema) -> GraphRecord:
    """A column that several types fill was read into each one's field, for all rows."""
    fields = {level: dict(record.fields(level)) for level in LEVELS}
    for field in schema.fields:
        own = own_rows(field, arrays := fields[field.level])
        if not isinstance(own, slice):
            arrays[field.name] = spread(field, arrays[field.name][own], own)
    return GraphRecord(record.num_nodes, record.src, record.dst, *fields.values())
