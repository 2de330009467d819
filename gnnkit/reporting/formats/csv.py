"""One line for each row, or for each model of the table by datasets, with every number unrounded."""

import csv
import io
from collections.abc import Iterator

from gnnkit.core.settings import format_setting
from gnnkit.core.text import printable
from gnnkit.files.csv_escaping import inert
from gnnkit.reporting.document import Report
from gnnkit.reporting.labels import assignments
from gnnkit.reporting.overview.grid import heading
from gnnkit.reporting.overview.table import Overview
from gnnkit.reporting.rows import Row

_COLUMNS = [
    *("dataset", "model", "label", "params", "metric", "n", "mean", "std", "interval_low", "interval_high"),
    *("p", "p_holm", "reference", "bold", "val", "epochs", "seconds_per_epoch"),
    *("published_mean", "published_std", "published_rule", "published_source"),
    *(
        "score",
        "ddof",
        "protocol",
        "optimistic",
        "content_id",
        "seeds",
        "changes",
        "notes",
        "quick",
        "shipped",
    ),
]
_LATER = ["winner", "trials", "difference", "difference_low", "difference_high", "pairs"]


def render(report: Report) -> str:
    text = io.StringIO()
    lines = _by_dataset(report.overview) if report.overview else _by_row(report)
    csv.writer(text, lineterminator="\n").writerows(map(_inert, line) for line in lines)
    return text.getvalue()


def _by_row(report: Report) -> Iterator[list[object]]:
    """New columns go last, so that a program which counts columns still finds its own."""
    yield [*_COLUMNS, *report.by, *_LATER]
    for row in report.rows:
        values = _values(row) | {"score": report.score, "ddof": report.ddof}
        yield [
            *map(values.get, _COLUMNS),
            *map(row.variant.settings.get, report.by),
            *map(values.get, _LATER),
        ]


def _by_dataset(overview: Overview) -> Iterator[list[object]]:
    keys = "mean", "std", "bold", "best"
    names = [f"{heading(column)} {column.table.metric} {key}" for column in overview.columns for key in keys]
    yield ["model", *names, "mean_rank"]
    for name in (*overview.lines, *overview.published_lines):
        cells = [column.entries.get(name) or column.published.get(name) for column in overview.columns]
        yield [
            name,
            *(getattr(cell, key, None) for cell in cells for key in keys),
            overview.mean_ranks.get(name),
        ]


def _values(row: Row) -> dict[str, object]:
    values = vars(row) | {"changes": "; ".join(assignments(row.changes)), "notes": "; ".join(row.notes)}
    values["seeds"] = " ".join(map(str, row.seeds))
    if row.interval:
        values["interval_low"], values["interval_high"] = row.interval
    if difference := row.difference:
        values |= {"difference": difference.mean, "pairs": difference.pairs}
        values["difference_low"], values["difference_high"] = difference.interval or (None, None)
    if row.published:
        values |= {
            f"published_{name}": getattr(row.published, name) for name in row.published.__struct_fields__
        }
    return values


def _inert(value: object) -> str:
    if value is None:
        return ""
    text = printable(format_setting(value))
    return text if isinstance(value, (int, float)) else inert(text)
