"""The table of models by datasets, as text."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from gnnkit.reporting.document import Report
from gnnkit.reporting.labels import SIZES, assignments, common, omit
from gnnkit.reporting.layout import EPOCH, Cell, Grid, caveats, fixed_or_scientific
from gnnkit.reporting.naming import spelt_out
from gnnkit.reporting.overview.caption import caption
from gnnkit.reporting.overview.table import Column, Overview
from gnnkit.reporting.rows import Row

_PART_OF_A_METHOD = ("data.features", "data.transform", "model.edge_features", "train.loss")
_STATED_ELSEWHERE = SIZES | {"train.epochs", "train.init_from"}


def overview_grid(overview: Overview, report: Report) -> Grid:
    names = [*overview.lines, *overview.published_lines]
    columns = [[*map(Cell, names)], *(_cells(column, names) for column in overview.columns)]
    headings = ["model", *map(heading, overview.columns)]
    subheadings = ["", *map(_direction, overview.columns)]
    if overview.mean_ranks:
        ranks = map(overview.mean_ranks.get, names)
        columns.append([Cell() if rank is None else Cell(f"{rank:.2f}", rank) for rank in ranks])
        headings.append("rank")
        subheadings.append("mean ↓")
    quick = any(column.table.rows[0].quick for column in overview.datasets)
    optimistic = all(column.table.rows[0].optimistic for column in overview.datasets)
    epoch = EPOCH["optimistic" if optimistic else report.score]
    return Grid(
        f"Test scores at {epoch}{' (not comparable)' if quick else ''}",
        headings,
        [list(line) for line in zip(*columns, strict=True)],
        [*_notes(overview), *_sources(overview)],
        subheadings=subheadings,
        rules=[len(overview.lines)] if overview.published_lines else [],
        caption=caption(overview, report.ddof),
        details=list(_settings(overview)),
    )


def heading(column: Column) -> str:
    return column.table.name if column.target is None else f"{column.table.name}: {column.target}"


def _direction(column: Column) -> str:
    measure = column.table.measure
    return f"{column.table.metric}{' (%)' * measure.in_percent} {'↑' if measure.higher_is_better else '↓'}"


def _cells(column: Column, names: list[str]) -> list[Cell]:
    form = _number_form(column)
    cells = {name: Cell(score.text(), score.mean) for name, score in column.published.items()}
    for name, entry in column.entries.items():
        spread = "" if entry.std is None else f" ± {entry.std:{form}}"
        cells[name] = Cell(f"{entry.mean:{form}}{spread}", entry.mean, entry.bold, entry.best)
    return [cells.get(name, Cell()) for name in names]


def _number_form(column: Column) -> str:
    """Three or four digits of the smallest mean, and up to two more where the spread would read as 0."""
    if column.table.measure.in_percent:
        return ".2f"
    entries = column.entries.values()
    smallest = min((abs(each.mean) for each in entries if each.mean), default=1.0)
    decimals = max((3 if smallest >= 1 else 2) - math.floor(math.log10(smallest)), 0)
    if spreads := [each.std for each in entries if each.std]:
        decimals = min(max(decimals, -math.floor(math.log10(median(spreads)))), decimals + 2)
    return fixed_or_scientific(decimals, smallest)


def _notes(overview: Overview) -> Iterator[str]:
    places = defaultdict(list)
    for column in overview.datasets:
        shared = common([row.variant.brief_changes for row in column.table.rows])
        notes = {name: list(_own_notes(name, entry.row, shared)) for name, entry in column.entries.items()}
        for note in caveats(column.table, notes):
            places[note.removesuffix(".") + "."].append(column.table.name)
    for note, names in places.items():
        yield note if len(names) == len(overview.datasets) else f"{'; '.join(names)}. {note}"


def _own_notes(name: str, row: Row, shared: dict[str, Any]) -> Iterator[str]:
    """A bare name would pass for the usual recipe, tuned at most. A label is the user's to explain."""
    yield from (note for note in row.notes if note not in row.timings)
    if not row.variant.title:
        tuned = {key for key in row.tuned if not key.startswith(_PART_OF_A_METHOD)}
        own = assignments(omit(row.variant.brief_changes, {*shared, *tuned, *_STATED_ELSEWHERE}))
        if unnamed := [each for each in own if each not in name]:
            yield f"trained with {', '.join(unnamed)}"


def _sources(overview: Overview) -> Iterator[str]:
    cited = {score.source: score.rule for column in overview.columns for score in column.published.values()}
    if cited:
        named = "; ".join(f"{source}, at {EPOCH[rule]}" for source, rule in cited.items())
        yield f"Published scores were not run here, and are neither tested nor ranked: {named}."


def _settings(overview: Overview) -> Iterator[str]:
    for name in overview.lines:
        for column in overview.datasets:
            if entry := column.entries.get(name):
                settings = assignments(entry.row.variant.brief_changes)
                if entry.row.variant.title or any(each not in name for each in settings):
                    yield spelt_out(f"{name} on {column.table.name}", entry.row, settings)
                yield from (f"{name} on {column.table.name}: {each}." for each in entry.row.timings)
