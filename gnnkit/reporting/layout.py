"""What the tables say, as plain text. A format only escapes it and draws it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Published
from gnnkit.core.text import counted
from gnnkit.reporting.document import Report
from gnnkit.reporting.naming import own_details, shared_details
from gnnkit.reporting.pivots import Pivot, varying_sizes
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.statistics import LEVEL
from gnnkit.reporting.tables import Table
from gnnkit.reporting.warnings import some

BOLD_MEANS = f"Bold: not significantly worse than the best row, at the {LEVEL:.0%} level."

EPOCH = {"best": "the best validation epoch", "last": "the last epoch", "optimistic": "an optimistic epoch"}
_CONFIDENCE = f"{1 - LEVEL:.0%}"
_NOT_IN_BRIEF = frozenset({"params", "n", "val", "best of", "epochs", "s/epoch", "published"})
_MOST_DECIMALS, _LARGEST_IN_FULL = 10, 1e12


class Cell(NamedTuple):
    text: str = "-"
    value: float | None = None  # what it sorts by
    bold: bool = False
    best: bool = False


@dataclass(frozen=True)
class Grid:
    """The first column holds names, and the others numbers."""

    title: str
    headings: list[str]
    lines: list[list[Cell]]
    notes: list[str]
    subheadings: list[str] = field(default_factory=list)
    rules: list[int] = field(default_factory=list)  # the lines that start a new block
    caption: str = ""  # goes on from the title
    details: list[str] = field(default_factory=list)  # notes that a paper would not print

    @property
    def whole_headings(self) -> list[str]:
        pairs = zip_longest(self.headings, self.subheadings)
        return [f"{heading}, {below}" if below else heading for heading, below in pairs]


def table_grids(table: Table, report: Report) -> Iterator[Grid]:
    if not report.overview or table.paired:
        yield main_grid(table, report)
    yield from (pivot_grid(pivot, table, report) for pivot in report.pivots(table))


def columns(table: Table) -> dict[str, list[Cell]]:
    form, tuned = _number_form(table), _tuned(table)
    uneven = any(row.difference and row.difference.pairs < row.n for row in table.rows)
    makers: dict[str, Callable[[Row], Cell]] = {
        "model": lambda row: Cell(row.name),
        "params": lambda row: Cell(f"{row.params:,}", row.params),
        "n": lambda row: Cell(str(row.n), row.n),
        "val": lambda row: _validation(row, form) if tuned else Cell(),
        "best of": lambda row: Cell(str(row.trials), row.trials) if tuned and row.winner else Cell(),
        "mean ± std": lambda row: _score(row, form),
        f"{_CONFIDENCE} CI": lambda row: Cell() if table.paired else _margin(row, form),
        "pairs": lambda row: _pairs(row) if uneven else Cell(),
        "difference": lambda row: _difference(row, form),
        f"its {_CONFIDENCE} CI": lambda row: _difference_interval(row, form),
        "p": lambda row: Cell("ref") if row is table.reference and _tested(table) else _p(row.p_holm),
        "epochs": lambda row: Cell(f"{row.epochs:.0f}", row.epochs),
        "s/epoch": lambda row: Cell(_seconds(row.seconds_per_epoch), row.seconds_per_epoch),
        "published": lambda row: _published(row.published),
    }
    return {heading: [cell(row) for row in table.rows] for heading, cell in makers.items()}


def main_grid(table: Table, report: Report) -> Grid:
    """After the table of models by datasets it is brief, to fit one column of a paper."""
    brief = report.overview is not None
    filled = {
        heading: column
        for heading, column in columns(table).items()
        if set(column) != {Cell()} and not (brief and heading in _NOT_IN_BRIEF)
    }
    if brief:
        notes, details = list(_legend(table, report.ddof)), []
    else:
        notes = [*table_notes(table), *sources(table), *_unequal_machines(table)]
        notes += _legend(table, report.ddof, tuned=_tuned(table))
        details = list(own_details(table.rows))
    return Grid(
        title(table, report),
        list(filled),
        [list(line) for line in zip(*filled.values(), strict=True)],
        notes,
        rules=[len(table.winners)] if 0 < len(table.winners) < len(table.rows) else [],
        details=details,
    )


def pivot_grid(pivot: Pivot, table: Table, report: Report) -> Grid:
    form = _number_form(table)
    lines = [
        [Cell(label), *(_score(row, form) if row else Cell() for row in rows)]
        for label, rows in pivot.lines.items()
    ]
    notes = list(table_notes(table))
    for label, rows in pivot.lines.items():
        if sizes := [key for key in varying_sizes([row for row in rows if row]) if key != pivot.setting]:
            notes.append(f"Along {label}, these change too: {', '.join(sizes)}.")
    if any(cell.bold for line in lines for cell in line):
        notes.append(BOLD_MEANS)
    return Grid(title(table, report, f", by {pivot.setting}"), ["model", *pivot.values], lines, notes)


def title(table: Table, report: Report, detail: str = "") -> str:
    direction = "higher" if table.measure.higher_is_better else "lower"
    epoch = EPOCH["optimistic" if table.rows[0].optimistic else report.score]
    name = f"{table.name} (not comparable)" if table.rows[0].quick else table.name
    return f"{name}: test {table.metric} at {epoch}{detail} ({direction} is better)"


def _number_form(table: Table) -> str:
    """The usual decimals, or more where the smallest mean would keep under three digits."""
    smallest = min((abs(row.mean) for row in table.rows if row.mean), default=1.0)
    decimals = 2 if table.measure.in_percent else max(4, 2 - math.floor(math.log10(smallest)))
    return fixed_or_scientific(decimals, smallest)


def fixed_or_scientific(decimals: int, smallest: float) -> str:
    """A format for `format`. Errors in joules or in molecules a litre need an exponent."""
    return f".{decimals}f" if decimals <= _MOST_DECIMALS and smallest < _LARGEST_IN_FULL else ".3e"


def _score(row: Row, form: str) -> Cell:
    spread = "" if row.std is None else f" ± {row.std:{form}}"
    return Cell(f"{row.mean:{form}}{spread}", row.mean, row.bold)


def _margin(row: Row, form: str) -> Cell:
    if row.interval is None:
        return Cell()
    half = row.interval[1] - row.mean
    return Cell(f"±{half:{form}}", half)


def _validation(row: Row, form: str) -> Cell:
    return Cell() if row.val is None else Cell(f"{row.val:{form}}", row.val)


def _pairs(row: Row) -> Cell:
    return Cell(str(row.difference.pairs), row.difference.pairs) if row.difference else Cell()


def _difference(row: Row, form: str) -> Cell:
    return Cell(f"{row.difference.mean:+{form}}", row.difference.mean) if row.difference else Cell()


def _difference_interval(row: Row, form: str) -> Cell:
    if not row.difference or not row.difference.interval:
        return Cell()
    low, high = row.difference.interval
    return Cell(f"{low:+{form}} to {high:+{form}}", low)


def _p(p: float | None) -> Cell:
    if p is None:
        return Cell()
    # Rounded down, so that a p just under the level never reads as the level itself.
    return Cell("<0.001" if p < 0.001 else f"{math.floor(round(p * 1000, 9)) / 1000:.3f}", p)


def _seconds(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}"


def _published(published: Published | None) -> Cell:
    return Cell() if published is None else Cell(published.text(), published.mean)


def _tuned(table: Table) -> bool:
    return any(row.trials > 1 or not row.winner for row in table.rows)


def _tested(table: Table) -> bool:
    return any(row.p is not None for row in table.rows)


def table_notes(table: Table) -> Iterator[str]:
    yield from caveats(table, {row.name: row.notes for row in table.rows})
    yield from shared_details(table.rows)


def caveats(table: Table, notes: dict[str, list[str]]) -> Iterator[str]:
    """`notes` has each row's, under the name that is printed for it."""
    results = [result for row in table.rows for _, result in row.finished]
    of_data = distinct(note for result in results for note in result.spec.dataset.notes)
    yield from (f"Note on the data: {note}" for note in of_data)
    holders = defaultdict(list)
    for name, own in notes.items():
        for note in own:
            holders[note].append(name)
    for note, labels in holders.items():
        if note not in of_data:
            everyone = len(labels) == len(table.rows) > 1
            yield f"Note on {'every row' if everyone else ', '.join(labels)}: {note}"


def sources(table: Table) -> Iterator[str]:
    holders = defaultdict(list)
    for row in table.rows:
        if row.published:
            optimistic = row.protocol == BEST_AVERAGED_EPOCH and row.published.rule == "best"
            holders[row.published.source, "optimistic" if optimistic else row.published.rule].append(row.name)
    for (source, rule), labels in holders.items():
        yield f"Published for {', '.join(labels)}: the test score at {EPOCH[rule]} ({source})."


def _unequal_machines(table: Table) -> Iterator[str]:
    used = (result.environment for row in table.rows for _, result in row.finished)
    machines = sorted({(each.hardware, each.threads) for each in used})
    if len(machines) > 1:
        named = "; ".join(f"{hardware}, {counted(threads, 'thread')}" for hardware, threads in machines)
        yield f"s/epoch is no fair comparison, since the runs differ in hardware or threads: {named}."


def _legend(table: Table, ddof: int, *, tuned: bool = False) -> Iterator[str]:
    single = [row.name for row in table.rows if row.n == 1]
    if len(single) < len(table.rows):
        over = "seeds" if table.protocol == "fixed" else "folds"
        kind = "sample" if ddof else "population"
        yield f"std: the {kind} deviation over {over}. CI: the mean's t interval."
        if over == "folds":
            yield "Folds share training data, so intervals and tests are approximate."
    if tuned:
        yield "best of: the settings tried, beside each model's validation winner. No other row can be bold."
    if table.unprinted:
        yield f"Left out: {counted(len(table.unprinted), 'shipped ablation')}, which JSON and CSV keep."
    if table.paired and table.reference:
        yield f"difference: the row minus {table.reference.name}, paired by seed and fold."
    if _tested(table) and table.reference:
        test = "the paired t-test" if table.paired else "Welch's test"
        yield f"p: {test} against {table.reference.name}, with Holm's correction."
    if table.rows[0].bold:
        yield BOLD_MEANS
    if single and len(table.rows) > 1:
        yield f"One score allows no test: {some(single)}."
