"""Notes on inputs that lie far outside what a run was trained on."""

from collections.abc import Sequence

import numpy as np

from gnnkit.batching.inputs import Scalings
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Level


def range_notes(
    record: GraphRecord, inputs: Sequence[Field], scalings: Scalings, level: Level, rows: int
) -> list[str]:
    """One for each of the graph's `rows` at `level`: of its own inputs, or else of the graph's others."""
    own: dict[int, str] = {}
    shared = ""
    for field in inputs:
        if fitted := scalings.get(field.key):
            values = np.reshape(record.fields(field.level)[field.name], (-1, field.width))
            far = fitted.far_outside(values, record.fields(field.level))
            for row in np.flatnonzero(far.any(axis=1))[: None if field.level == level else 1].tolist():
                column = int(far[row].argmax())
                found = f"{field.column_name(column)!r} {fitted.beside_range(column, values[row, column])}"
                note = f"far outside the training range: {field.level} {found}"
                if field.level == level:
                    own.setdefault(row, note)
                else:
                    shared = shared or note
    return [own.get(row, shared) for row in range(rows)]
