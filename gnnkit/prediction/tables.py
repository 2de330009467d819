"""Tables and graph files as the input of `predict`, read by a run's own column names."""

from collections.abc import Iterator, Sequence

import msgspec

from gnnkit.core.progress import log
from gnnkit.data import cells
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.datasets.user.common import with_reverse_edges
from gnnkit.datasets.user.tables.assembly import NODE_ID, TableFiles
from gnnkit.datasets.user.tables.headers import GRAPH_ID, KEYS, Naming
from gnnkit.datasets.user.tables.vectors import spread_for
from gnnkit.datasets.user.targets import Columns
from gnnkit.files.sheets import Sheet
from gnnkit.prediction.items import Inputs, Item, Settings, note_of


def table_inputs(tables: TableFiles, wanted: Sequence[Field], level: Level, settings: Settings) -> Inputs:
    layout = [] if "node" in tables.sheets else [Columns(NODE_ID, [(0, cells.identifier)])]
    for field in wanted:
        if (table := tables.sheets.get(field.level)) is None:
            cause = f"the run has {field.level} inputs, so name a table of them with --{field.level}s FILE"
            raise tables.sheets["edge"].error(cause)
        spread_for(table, field.columns or ())
        layout.append(columns_for(table, field, settings.decimal))
    sheet = tables.sheets.get(level)
    by_graph = level == "graph" or tables.sheets["edge"].graph_at is not None

    def items() -> Iterator[Item]:
        for example in tables.examples(layout):
            record, rows = None if example.faults else example.record, example.rows[level]
            if record and tables.is_undirected(example) and not settings.directed:
                record = with_reverse_edges(record)
            note = note_of(example.faults)
            if sheet is None and level == "graph":
                yield Item(record, [[example.name]], note)
            elif not rows:
                if example.faults:
                    log.warning("no prediction: %s", example.faults[0])
            elif sheet is None:
                yield Item(record, [[example.name] * by_graph + row.cells for row in rows], note)
            else:
                yield Item(record, [r.cells[: sheet.width] for r in rows], note, [r.line for r in rows])

    own = [GRAPH_ID] * by_graph + [key for key in KEYS[level] if key != GRAPH_ID]
    return Inputs(
        sheet.headings[: sheet.width] if sheet else own,
        Schema(tuple(wanted)),
        items(),
        frozenset({"decimal", "directed", *(() if tables.members else Naming.__struct_fields__)}),
        scattered=sheet is not None,
        members=tables.members or [each.member for each in tables.sheets.values()],
        changes=tables.changes,
    )


def columns_for(sheet: Sheet, field: Field, decimal: cells.Decimal) -> Columns:
    """By the run's own column names, whatever else the file holds and in whatever order."""
    by_number = (
        [f"{field.name}_{number}" for number in range(field.width)] if field.width > 1 else [field.name]
    )
    positions = [sheet.require(name) for name in field.columns or by_number]
    if field.vocabulary:
        return Columns(
            msgspec.structs.replace(field, dtype="str"), [(at, cells.category_name) for at in positions]
        )
    surveys = cells.survey(sheet, positions)
    marks = {at: cells.decimal_mark(sheet, at, surveys, decimal) for at in positions}
    dtype = "float64" if field.dtype == "float64" else "float32"
    readers = [cells.number_reader(marks[at], optional=field.may_have_gaps, dtype=dtype) for at in positions]
    return Columns(msgspec.structs.replace(field, dtype=dtype), list(zip(positions, readers, strict=True)))
