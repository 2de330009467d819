"""One line for each row, with every number unrounded."""

import csv
import io

from gnnkit.core.settings import format_setting
from gnnkit.core.text import printable
from gnnkit.files.csv_escaping import inert
from gnnkit.reporting.document import Report
from gnnkit.reporting.labels import assignments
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


def render(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, [*_COLUMNS, *report.by]))
    for row in report.rows:
        values = _values(row) | {"score": report.score, "ddof": report.ddof}
        settings = map(row.variant.settings.get, report.by)
        writer.writerow(map(_inert, [*map(values.get, _COLUMNS), *settings]))
    return text.getvalue()


def _values(row: Row) -> dict[str, object]:
    values = vars(row) | {"changes": "; ".join(assignments(row.changes)), "notes": "; ".join(row.notes)}
    values["seeds"] = " ".join(map(str, row.seeds))
    if row.interval:
        values["interval_low"], values["interval_high"] = row.interval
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
