"""One JSON document, with every number unrounded."""

import dataclasses

import msgspec

from gnnkit.reporting.document import Report
from gnnkit.reporting.overview.caption import caption
from gnnkit.reporting.overview.table import Column, Overview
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
        "by_dataset": report.overview and _overview(report.overview, report),
        "warnings": report.warnings,
    }
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=str), indent=2).decode() + "\n"


def _row(row: Row) -> dict[str, object]:
    published = row.published and msgspec.structs.asdict(row.published)  # its own encoding omits the rule
    return {name: getattr(row, name) for name in _FIELDS} | {"published": published}


def _overview(overview: Overview, report: Report) -> dict[str, object]:
    return {
        "caption": caption(overview, report.ddof),
        "columns": [
            {"dataset": column.table.name, "target": column.target, "metric": column.table.metric}
            | {"higher_is_better": column.table.measure.higher_is_better}
            for column in overview.columns
        ],
        "lines": [
            {"name": name, "mean_rank": overview.mean_ranks.get(name)}
            | {"cells": [_cell(column, name) for column in overview.columns]}
            for name in (*overview.lines, *overview.published_lines)
        ],
    }


def _cell(column: Column, name: str) -> dict[str, object] | None:
    if entry := column.entries.get(name):
        return {"label": entry.row.label} | {
            key: getattr(entry, key) for key in ("mean", "std", "bold", "best")
        }
    return msgspec.structs.asdict(column.published[name]) if name in column.published else None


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
