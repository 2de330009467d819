"""A table: the rows that may be compared, and how they compare."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.names import normalise, suggest
from gnnkit.reporting.labels import tell_apart
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.statistics import LEVEL, holm, welch
from gnnkit.tasks.metrics import find_metric


@dataclass(frozen=True)
class Table:
    """Its rows share the data, the metric and the protocol. The best comes first."""

    name: str
    rows: list[Row]
    baseline: Row | None

    @property
    def metric(self) -> str:
        return self.rows[0].metric

    @property
    def protocol(self) -> str:
        return self.rows[0].protocol

    @property
    def reference(self) -> Row:
        return self.baseline or self.rows[0]


def make_tables(rows: list[Row], baseline: str | None) -> list[Table]:
    comparable = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.dataset, row.content_id, row.protocol, row.metric)):
        comparable[row.table_key].append(row)
    versions = Counter(name for name, _ in {(row.dataset, row.content_id) for row in rows})
    tables = [_table(_name(each, versions), each, baseline) for each in comparable.values()]
    if baseline is not None and rows and not any(table.baseline for table in tables):
        known = {name for row in rows for name in (row.model, row.label)}
        raise InputError(f"--baseline {baseline!r} names no row. {suggest(baseline, known)}")
    return tables


def _name(rows: list[Row], versions: Counter[str]) -> str:
    names, first = distinct(row.dataset for row in rows), rows[0]
    version = f"@{short(first.content_id)}" if any(versions[name] > 1 for name in names) else ""
    return " = ".join(names) + version + ("" if first.protocol == "fixed" else f", {first.protocol}")


def _table(name: str, rows: list[Row], baseline: str | None) -> Table:
    for row, label in zip(rows, tell_apart([row.variant for row in rows]), strict=True):
        row.label = label
    rows.sort(key=lambda row: (find_metric(row.metric).badness(row.mean), -row.n, row.label))
    table = Table(name, rows, None if baseline is None else _find_baseline(baseline, name, rows))
    _mark_the_best(rows)
    _test(rows, table.reference)
    return table


def _find_baseline(wanted: str, table: str, rows: list[Row]) -> Row | None:
    found = [row for row in rows if normalise(row.label) == normalise(wanted)]
    found = found or [row for row in rows if normalise(row.model) == normalise(wanted)]
    if len(found) > 1:
        labels = ", ".join(repr(row.label) for row in found)
        raise InputError(f"--baseline {wanted!r} fits several rows on {table}; give one of {labels}")
    return found[0] if found else None


def _against(rows: list[Row], reference: Row) -> list[float | None]:
    return [None if row is reference else welch(row.scores, reference.scores) for row in rows]


def _test(rows: list[Row], reference: Row) -> None:
    p_values = _against(rows, reference)
    for row, p, adjusted in zip(rows, p_values, holm(p_values), strict=True):
        row.p, row.p_holm, row.reference = p, adjusted, reference.label


def _mark_the_best(rows: list[Row]) -> None:
    """Bold is a claim, so it needs a test: a row of one score never has it."""
    adjusted = holm(_against(rows, rows[0]))
    for row, p in zip(rows, adjusted, strict=True):
        row.bold = p is not None and p >= LEVEL
    rows[0].bold = any(p is not None for p in adjusted)
