"""A table: the rows that may be compared, and how they compare."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gnnkit.core.ids import short
from gnnkit.reporting.naming import label_rows, mark_edits, name_rows
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.selection import Selection
from gnnkit.reporting.statistics import LEVEL, holm, paired_difference, welch
from gnnkit.reporting.tuning import by_validation
from gnnkit.tasks.metrics import Metric


@dataclass(frozen=True)
class Table:
    """Its rows share the data, the metric and the protocol. The winners come first, the best on top."""

    name: str
    rows: list[Row]
    baseline: Row | None
    paired: bool = False  # the other rows are set against the baseline seed by seed
    unprinted: list[Row] = field(default_factory=list)  # shipped ablations, which only programs get

    @property
    def metric(self) -> str:
        return self.rows[0].metric

    @property
    def measure(self) -> Metric:
        return self.rows[0].measure

    @property
    def protocol(self) -> str:
        return self.rows[0].protocol

    @property
    def winners(self) -> list[Row]:
        return [row for row in self.rows if row.winner]

    @property
    def reference(self) -> Row | None:
        return self.baseline or next(iter(self.winners), None)


def make_tables(rows: list[Row], selection: Selection) -> list[Table]:
    mark_edits(rows)
    comparable = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.dataset, row.content_id, row.protocol, row.metric)):
        comparable[row.table_key].append(row)
    for each in comparable.values():
        label_rows(each)
    if rows:
        selection.check_names(rows)
    versions = Counter(name for name, _ in {(row.dataset, row.content_id) for row in rows})
    tables = (_table(_name(each, versions), each, selection) for each in comparable.values())
    return [table for table in tables if table]


def _name(rows: list[Row], versions: Counter[str]) -> str:
    names, first = distinct(row.dataset for row in rows), rows[0]
    version = f"@{short(first.content_id)}" if any(versions[name] > 1 for name in names) else ""
    return " = ".join(names) + version + ("" if first.protocol == "fixed" else f", {first.protocol}")


def _table(name: str, rows: list[Row], selection: Selection) -> Table | None:
    baseline = selection.find_reference(rows, name)
    kept = _in_order([row for row in rows if selection.keeps(row) or row is baseline])
    if not kept:
        return None
    printed = [row for row in kept if row.winner or not row.shipped or row is baseline] or kept
    unprinted = [row for row in kept if not any(row is each for each in printed)]
    if len(printed) < len(rows):
        name_rows(printed)
    table = Table(name, printed, baseline, selection.paired and baseline is not None, unprinted)
    for row, bold in zip(table.winners, not_worse([row.scores for row in table.winners]), strict=True):
        row.bold = bold
    if table.reference:
        _test([row for row in kept if row is not table.reference], table.reference, table.paired)
    return table


def _in_order(rows: list[Row]) -> list[Row]:
    """The settings that lost are not ranked by test score, which would invite picking one by it."""
    winners = [row for row in rows if row.winner]
    winners.sort(key=lambda row: (row.measure.badness(row.mean), -row.n, row.label))
    return winners + sorted((row for row in rows if not row.winner), key=by_validation)


def _test(others: list[Row], reference: Row, paired: bool) -> None:
    """Winners are corrected among themselves, so that showing the settings that lost changes no verdict."""
    reference.reference = reference.label
    for row in others:
        row.reference = reference.label
        if paired:
            row.difference = paired_difference(row.by_place, reference.by_place)
            row.p = row.difference.p if row.difference else None
        else:
            row.p = welch(row.scores, reference.scores)
    for family in (others, [row for row in others if row.winner and not paired]):
        for row, adjusted in zip(family, holm([row.p for row in family]), strict=True):
            row.p_holm = adjusted


def not_worse(best_first: Sequence[Sequence[float]]) -> list[bool]:
    """Who is bold. That is a claim, so it needs a test: a single score never is."""
    if not best_first:
        return []
    adjusted = holm([welch(scores, best_first[0]) for scores in best_first[1:]])
    return [any(p is not None for p in adjusted), *(p is not None and p >= LEVEL for p in adjusted)]
