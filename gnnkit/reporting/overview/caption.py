"""What a reader must know to trust the table: protocol, seeds, budget and trials, all read off the runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.core.text import counted
from gnnkit.reporting.overview.table import Overview
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.statistics import LEVEL

_PROTOCOLS = {
    "fixed": "one fixed split",
    "k-fold": "{}-fold cross-validation",
    "nested": "nested {}-fold cross-validation",
    BEST_AVERAGED_EPOCH: "{}-fold cross-validation without a validation split",
}


def caption(overview: Overview, ddof: int) -> str:
    def state(fact: Callable[[Row], str], among: Callable[[Row], object] = lambda row: True) -> str:
        return _who_has_what(overview, fact, among)

    entries = [entry for column in overview.columns for entry in column.entries.values()]
    rows = [entry.row for entry in entries]
    over = "seeds" if {row.protocol for row in rows} == {"fixed"} else "seeds and folds"
    spread = f"Mean ± {'sample' if ddof else 'population'} standard deviation over {over}."
    budget = [_sizes(overview), state(_epoch_cap, lambda row: row.params)]
    chosen = ", chosen on validation" if any(row.trials > 1 and row.winner for row in rows) else ""
    sentences = [
        spread if any(entry.std is not None for entry in entries) else "",
        f"Protocol: {state(_protocol)}; {state(lambda row: counted(len(row.seeds), 'seed'))}.",
        f"Budget: {'; '.join(budget)}." if all(budget) else "",
        f"Tuning for each model and dataset: {state(lambda row: counted(row.trials, 'trial'))}{chosen}.",
        "Underlined: the best mean." if any(entry.best for entry in entries) else "",
        f"Bold: not significantly worse than the best (Welch's test, Holm's correction, {LEVEL:.0%} level)."
        if any(entry.bold for entry in entries)
        else "",
        _ranking(overview),
    ]
    return " ".join(filter(None, sentences))


def _protocol(row: Row) -> str:
    return _PROTOCOLS[row.protocol].format(row.finished[0][1].spec.folds)


def _epoch_cap(row: Row) -> str:
    return f"up to {counted(max(result.spec.settings.train.epochs for _, result in row.finished), 'epoch')}"


def _who_has_what(overview: Overview, fact: Callable[[Row], str], among: Callable[[Row], object]) -> str:
    """The usual value, then the exceptions: by dataset or by model where that is enough."""
    holders = defaultdict(list)
    for column in overview.datasets:
        for name, entry in column.entries.items():
            if among(entry.row):
                holders[fact(entry.row)].append((name, column.table.name))
    if not holders:
        return ""
    usual, *others = sorted(holders, key=lambda value: -len(holders[value]))
    exceptions = []
    for value in others:
        rest = [cell for other, cells in holders.items() if other != value for cell in cells]
        exceptions.append(f"{value} {_naming(holders[value], rest)}")
    return f"{usual} ({'; '.join(exceptions)})" if exceptions else usual


def _naming(cells: list[tuple[str, str]], rest: list[tuple[str, str]]) -> str:
    """Each cell is a line and a dataset."""
    if {data for _, data in cells}.isdisjoint(data for _, data in rest):
        return f"on {_listed(data for _, data in cells)}"
    if {line for line, _ in cells}.isdisjoint(line for line, _ in rest):
        return f"for {_listed(line for line, _ in cells)}"
    return "for " + ", ".join(
        f"{_listed(line for line, where in cells if where == data)} on {data}"
        for data in distinct(data for _, data in cells)
    )


def _listed(names: Iterable[str]) -> str:
    *first, last = distinct(names)
    return f"{', '.join(first)} and {last}" if first else last


def _sizes(overview: Overview) -> str:
    """The counts themselves, since a recipe may give a width and no budget."""
    sizes = {
        column.table.name: counts
        for column in overview.datasets
        if (counts := [entry.row.params for entry in column.entries.values() if entry.row.params])
    }
    if not sizes:
        return ""
    every = [count for counts in sizes.values() for count in counts]
    if len(sizes) == 1 or max(every) <= 1.3 * min(every):
        return f"{_span(every)} parameters"
    return "parameters " + ", ".join(f"{_span(counts)} on {name}" for name, counts in sizes.items())


def _span(counts: list[int]) -> str:
    return " to ".join(distinct(map(_rounded, (min(counts), max(counts)))))


def _rounded(count: int) -> str:
    near = float(f"{count:.3g}")
    return f"{near / 1e6:g}M" if near >= 1e6 else f"{near / 1e3:g}k" if near >= 1e3 else str(count)


def _ranking(overview: Overview) -> str:
    if not overview.mean_ranks:
        return ""
    whole = len(overview.mean_ranks) == len(overview.lines) + len(overview.published_lines)
    return (
        f"Rank: the mean over datasets{'' if whole else ', among the winners that were run on all of them'}."
    )
