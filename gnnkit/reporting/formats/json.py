"""One JSON document, with every number unrounded."""

import dataclasses

import msgspec

from gnnkit.reporting.document import Report
from gnnkit.reporting.pivots import Pivot
from gnnkit.reporting.rows import Row
from gnnkit.reporting.tables import Table

_FIELDS = [field.name for field in dataclasses.fields(Row) if field.repr]


def render(report: Report) -> str:
    document = {
        "score": report.score,
        "ddof": report.ddof,
        "rows": [_row(row) for row in report.rows],
        "pivots": [_pivot(pivot, table) for table in report.tables for pivot in report.pivots(table)],
        "warnings": report.warnings,
    }
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=str), indent=2).decode() + "\n"


def _row(row: Row) -> dict[str, object]:
    published = row.published and msgspec.structs.asdict(row.published)  # its own encoding omits the rule
    return {name: getattr(row, name) for name in _FIELDS} | {"published": published}


def _pivot(pivot: Pivot, table: Table) -> dict[str, object]:
    first = table.rows[0]
    cells = [
        {"line": line, "value": row.variant.settings[pivot.setting]}
        | {name: getattr(row, name) for name in ("label", "n", "mean", "std")}
        for line, rows in pivot.lines.items()
        for row in rows
        if row
    ]
    place = {name: getattr(first, name) for name in ("dataset", "content_id", "protocol", "metric")}
    return place | {"setting": pivot.setting, "cells": cells}
