"""A line for each model and a column for each dataset, or for each of its targets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from gnnkit.core.spec import Published
from gnnkit.reporting.labels import tell_apart
from gnnkit.reporting.overview.published import PublishedScore
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.statistics import deviation, mean, ranks
from gnnkit.reporting.tables import Table, not_worse


@dataclass(frozen=True)
class Entry:
    row: Row
    mean: float
    std: float | None
    bold: bool
    best: bool


@dataclass(frozen=True)
class Column:
    """Its entries and published scores stand under the names of their lines."""

    table: Table
    target: str | None
    entries: dict[str, Entry]
    published: dict[str, Published]


@dataclass(frozen=True)
class Overview:
    columns: list[Column]
    lines: list[str]  # those of runs, by rank
    published_lines: list[str]
    mean_ranks: dict[str, float]

    @property
    def datasets(self) -> list[Column]:
        return [column for column in self.columns if column.target is None]


def make_overview(
    tables: Sequence[Table], ddof: int, *, targets: bool = False, published: Sequence[PublishedScore] = ()
) -> Overview:
    columns = []
    for table, lines in zip(tables, _lines(tables), strict=True):
        scores = {name: row.scores for name, row in lines.items()}
        cited = {each.line: each.score for each in published if each.table_key == table.rows[0].table_key}
        columns.append(Column(table, None, _entries(lines, scores, table, ddof), cited))
        for target, scores in _by_target(lines) if targets else ():
            columns.append(Column(table, target, _entries(lines, scores, table, ddof), {}))
    datasets = [column for column in columns if column.target is None]
    mean_ranks = _mean_ranks(datasets)
    counts = Counter(name for column in datasets for name in column.entries)
    order = sorted(counts, key=lambda name: (-counts[name], mean_ranks.get(name, 0)))
    cited_lines = sorted({name for column in columns for name in column.published})
    return Overview(columns, order, cited_lines, mean_ranks)


def _lines(tables: Sequence[Table]) -> list[dict[str, Row]]:
    """A model that has one row in each table is one line, whichever settings won where."""
    counts = (Counter(row.variant.method for row in table.rows) for table in tables)
    spread = {method for each in counts for method, count in each.items() if count > 1}
    whole = {
        (row.variant.method, row.variant.edits): replace(row.variant, changes={})
        for table in tables
        for row in table.rows
        if row.variant.method not in spread
    }
    names = dict(zip(whole, tell_apart([*whole.values()]), strict=True))
    lines = []
    for table in tables:
        named = {names.get((row.variant.method, row.variant.edits), row.name): row for row in table.rows}
        clash = len(named) < len(table.rows)  # a label spells another row's name
        lines.append({row.name: row for row in table.rows} if clash else named)
    return lines


def _by_target(lines: dict[str, Row]) -> Iterator[tuple[str, dict[str, list[float]]]]:
    """A target may have no score in some fold, such as one that holds a single class of it."""
    places = {name: row.results_by_place.values() for name, row in lines.items() if not row.optimistic}
    results = (result for name in places for _, result in lines[name].finished)
    for target in distinct(target for result in results for target in result.test_details):
        scores = {
            name: [
                fmean(result.test_details[target] for result in runs)
                for runs in own
                if all(target in result.test_details for result in runs)
            ]
            for name, own in places.items()
        }
        yield target, {name: each for name, each in scores.items() if each}


def _entries(
    lines: dict[str, Row], scores: dict[str, list[float]], table: Table, ddof: int
) -> dict[str, Entry]:
    means = {name: mean(each) for name, each in scores.items()}
    rivals = [name for name in scores if lines[name].winner]
    rivals.sort(key=lambda name: table.measure.badness(means[name]))
    bold = dict(zip(rivals, not_worse([scores[name] for name in rivals]), strict=True))
    best = {name for name in rivals if len(rivals) > 1 and means[name] == means[rivals[0]]}
    return {
        name: Entry(lines[name], means[name], deviation(each, ddof), bold.get(name, False), name in best)
        for name, each in scores.items()
    }


def _mean_ranks(datasets: list[Column]) -> dict[str, float]:
    """Among the winners that have every dataset, since ranks in different fields cannot be averaged."""
    ranked = [
        name
        for name in datasets[0].entries
        if all(name in column.entries and column.entries[name].row.winner for column in datasets)
    ]
    places = [
        ranks([column.table.measure.badness(column.entries[name].mean) for name in ranked])
        for column in datasets
    ]
    return dict(zip(ranked, map(fmean, zip(*places, strict=True)), strict=True)) if len(ranked) > 1 else {}
