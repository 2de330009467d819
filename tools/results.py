"""Refreshes the marked tables of docs/results.md and README.md from the records in results/.

A table stands between `<!-- scores: TOML -->` and `<!-- end -->`, where the TOML is a `Request`.
"""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean

import msgspec

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml, write_bytes
from gnnkit.core.runs import Which
from gnnkit.core.spec import Frozen, Published
from gnnkit.experiment.records import RecordFile, ResultRecord
from gnnkit.recipes.catalog import find_model
from gnnkit.recipes.resolve import parse_budget, warmup_for
from gnnkit.reporting import layout
from gnnkit.reporting.formats.markdown import blocks
from gnnkit.reporting.labels import assignments, with_details
from gnnkit.reporting.layout import Cell, Grid
from gnnkit.reporting.pivots import make_pivot
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.tables import Table

PAGES = ("docs/results.md", "README.md")

_MARKED = re.compile(r"^(<!-- scores:(.*?)-->\n)(?:(?:(?!<!-- scores:).)*?(<!-- end -->))?", re.S | re.M)
_EPOCHS = "train.epochs"
# These compare our rows with each other, and are for `gnnkit report`.
_LEFT_OUT = ("val", "best of", "95% CI", "p", "s/epoch")


class Request(Frozen, frozen=True):
    rows: dict[str, list[str]]  # a table's name in `gnnkit report` -> its rows' labels, with * for any text
    score: Which = "last"
    seeds: int = 4  # how many the paper used
    by: str | None = None  # a setting, to give each of its values a column
    details: bool = False  # each task's score, and what `eval --save-records` added
    headline: bool = False  # one table for all the data, each row at the epoch of its published score


class Scores:
    """The report on all records, with each row labelled by its recipe and set beside a published score."""

    def __init__(self, root: Path) -> None:
        self.reports = {
            score: gnnkit.report(root / "results", score=score, ddof=0) for score in ("best", "last")
        }
        nearest = msgspec.convert(read_toml(root / "tools/published.toml"), dict[str, dict[str, Published]])
        self.unshown: dict[str, str] = {}
        for table in (table for report in self.reports.values() for table in report.tables):
            for row in table.rows:
                _relabel(row)
                listed = (
                    each
                    for label, each in nearest.get(table.name, {}).items()
                    if fnmatchcase(row.label, label)
                )
                row.published = row.published or next(listed, None) or _of_recipe(row)
                self.unshown[row.variant.row_id] = f'rows."{table.name}" = ["{row.label}"]'

    def refreshed(self, page: Path) -> str:
        text = page.read_text("utf-8")

        def fill(marked: re.Match[str]) -> str:
            try:
                if not marked[3]:
                    raise InputError("this table has no <!-- end -->")
                grids = self._grids(msgspec.convert(tomllib.loads(marked[2]), Request))
                parts = [part for grid in grids for part in blocks(grid) if part]
            except (InputError, msgspec.ValidationError, tomllib.TOMLDecodeError) as error:
                line = text.count("\n", 0, marked.start()) + 1
                raise InputError(str(error), path=page, line=line) from error
            return "\n\n".join([marked[1].rstrip(), *parts, marked[3]])

        return _MARKED.sub(fill, text)

    def _grids(self, request: Request) -> Iterator[Grid]:
        if request.headline:
            yield self._headline(request)
            return
        report = self.reports[request.score]
        for table in self._tables(request, request.score):
            notes = [*layout.table_notes(table), *layout.sources(table)]
            if request.details:
                yield _grid("", [_details(row) for row in table.rows], [])
                continue
            for row in table.rows:
                self.unshown.pop(row.variant.row_id, None)
            if request.by:
                if not (pivot := make_pivot(table, request.by)):
                    raise InputError(f"no row has the setting {request.by!r}")
                grid = layout.pivot_grid(pivot, table, report)
                lines = [
                    dict(zip(grid.headings, cells, strict=True))
                    | _beside(dict(zip(pivot.values, rows, strict=True)), request)
                    for cells, rows in zip(grid.lines, pivot.lines.values(), strict=True)
                ]
                yield _grid(grid.title, lines, distinct([*grid.notes, *notes]))
            else:
                lines = [_line(row, request) for row in table.rows]
                yield _grid(layout.title(table, report), lines, notes)

    def _headline(self, request: Request) -> Grid:
        lines = [
            {"data": Cell(table.name), "metric": Cell(f"{row.metric}, {score} epoch")} | _line(row, request)
            for score in ("last", "best")
            for table in self._tables(request, score)
            for row in table.rows
            if score == (row.published.rule if row.published else request.score)
        ]
        return _grid("", lines, [])

    def _tables(self, request: Request, score: Which) -> Iterator[Table]:
        tables = {table.name: table.rows for table in self.reports[score].tables}
        for name, labels in request.rows.items():
            if name not in tables:
                raise InputError(f"no record is of {name!r}; there are {', '.join(map(repr, tables))}")
            chosen: dict[str, Row] = {}
            for label in labels:
                if not (rows := [row for row in tables[name] if fnmatchcase(row.label, label)]):
                    raise InputError(
                        f"{label!r} fits no row of {name}: {[row.label for row in tables[name]]}"
                    )
                chosen |= {row.variant.row_id: row for row in rows}
            yield Table(name, list(chosen.values()), None)


def _records(row: Row) -> list[ResultRecord]:
    records = [RecordFile(path).read() for path in row.runs]
    if records[0].data is None:
        raise InputError("it does not describe its dataset; save it with --data-dir", path=row.runs[0])
    return records


def _relabel(row: Row) -> None:
    """By the recipe and the changes from that. Fewer epochs, with their warm-up, are only a reduction."""
    record = _records(row)[0]
    spec, changes = record.result.spec, row.changes
    if record.replaced is not None:
        own = spec.settings.flat() | {"model.network": spec.model.network}
        usual = own | record.replaced
        fewer = min(own[_EPOCHS], usual[_EPOCHS])
        reduced = {_EPOCHS: fewer, "optim.warmup": warmup_for(fewer, usual)}
        changes = {key: own.get(key) for key in record.replaced if (key, own.get(key)) not in reduced.items()}
        changes = ({} if spec.recipe == "default" else {"recipe": spec.recipe}) | changes
    row.name = row.label = with_details(row.model, assignments(changes))
    row.variant, row.changes, row.bold = replace(row.variant, changes=changes, recipe=None), {}, False


def _of_recipe(row: Row) -> Published | None:
    """The recipe's score, for a reduced run or for the data that ours is a look-alike of."""
    record = _records(row)[0]
    if row.variant.changes.keys() - {"recipe"} or record.replaced is None or not record.data:
        return None
    for rule in reversed(find_model(row.model).rules):
        is_of_this_size = rule.budget in (None, "own") or 0.5 < row.params / parse_budget(rule.budget) < 2
        if (rule.recipe or "default") != record.result.spec.recipe or not is_of_this_size:
            continue
        if found := rule.published.get(record.data.entry):
            return found
        if found := rule.published.get(f"{record.data.entry}-official"):
            return msgspec.structs.replace(found, source=f"{found.source}, on the authors' own files")
    return None


def _reductions(row: Row, request: Request) -> list[str]:
    records = _records(row)
    spec, data, usual = records[0].result.spec, records[0].data, records[0].replaced or {}
    assert data
    cap, seeds, folds = spec.settings.train.epochs, len(row.seeds), len(row.seeds) * spec.folds
    # A lower cap that no run reached has changed nothing, unless the rate follows it.
    felt = spec.settings.optim.schedule == "cosine" or any(
        each.result.stopped_by == _EPOCHS for each in records
    )
    marks = {
        f"{seeds} of {request.seeds} seeds": seeds < request.seeds,
        f"{row.n} of {folds} folds": row.n < folds,
        f"{cap:,} of up to {usual.get(_EPOCHS, cap):,} epochs": felt and cap < usual.get(_EPOCHS, cap),
        f"{data.train_size:,} training graphs, not the standard set": not data.standard,
    }
    return [mark for mark, holds in marks.items() if holds]


def _line(row: Row, request: Request) -> dict[str, Cell]:
    columns = layout.columns(Table("", [row], None))
    line = {heading: cell for heading, (cell,) in columns.items() if heading not in _LEFT_OUT}
    return line | {"reduced": Cell("; ".join(_reductions(row, request)) or "-")}


def _beside(rows: dict[str, Row | None], request: Request) -> dict[str, Cell]:
    """What stands beside a line that has a row for each value of a setting."""
    had = {value: row for value, row in rows.items() if row}
    texts = {
        "n": [str(row.n) for row in had.values()],
        "published": [f"{row.published.text()} at {value}" for value, row in had.items() if row.published],
        "reduced": [mark for row in had.values() for mark in _reductions(row, request)],
    }
    return {heading: Cell("; ".join(distinct(each)) or "-") for heading, each in texts.items()}


def _details(row: Row) -> dict[str, Cell]:
    """Means over the runs, of what all of them have."""
    values = defaultdict(list)
    for record in _records(row):
        found = dict(record.result.test_details)
        for each in record.scorings:
            if (each.split, each.checkpoint) == ("test", "best"):
                own = each.data.content_id == row.content_id
                found |= each.details if own else {f"on {each.data.name}": each.value}
                if each.mean_predictor is not None:
                    found[f"mean predictor{'' if own else f' on {each.data.name}'}"] = each.mean_predictor
        for name, value in found.items():
            values[name].append(value)
    means = {name: Cell(f"{fmean(each):.3f}") for name, each in values.items() if len(each) == len(row.runs)}
    return {"model": Cell(row.label)} | means


def _grid(title: str, lines: list[dict[str, Cell]], notes: list[str]) -> Grid:
    headings = distinct(heading for line in lines for heading in line)
    filled = [heading for heading in headings if any(line.get(heading, Cell()) != Cell() for line in lines)]
    return Grid(title, filled, [[line.get(heading, Cell()) for heading in filled] for line in lines], notes)


def refresh(root: Path) -> None:
    scores = Scores(root)
    for page, text in [(root / name, scores.refreshed(root / name)) for name in PAGES]:
        write_bytes(page, text.encode())
    if scores.unshown:
        cause = "\n".join(["these records are in none of its tables:", *scores.unshown.values()])
        raise InputError(cause, path=root / PAGES[0])


if __name__ == "__main__":
    try:
        refresh(Path(__file__).parent.parent)
    except InputError as error:
        sys.exit(f"error: {error}")
