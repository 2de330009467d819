"""One page that needs no other file and no network; and the tables alone, for a notebook."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jinja2

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats.grids import grids
from gnnkit.reporting.layout import Grid, main_grid, pivot_grid
from gnnkit.reporting.overview.grid import overview_grid
from gnnkit.reporting.overview.table import make_overview


class _Section(NamedTuple):
    title: str
    grid: Grid | None
    charts: list[tuple[str, str]]  # the caption and the SVG


def render(report: Report) -> str:
    return _template("page.html").render(sections=list(_sections(report)), warnings=report.warnings)


def for_notebook(report: Report) -> str:
    """Without a script or a style sheet, either of which would act on the whole notebook."""
    return _template("notebook.html").render(grids=list(grids(report)), warnings=report.warnings)


def _sections(report: Report) -> Iterator[_Section]:
    from gnnkit.reporting.figures.drawing import inline_svg
    from gnnkit.reporting.figures.panels import Panel, looks_for, panels, pivot_panel

    def charts(title: str, drawn: list[Panel]) -> list[tuple[str, str]]:
        return [(panel.caption, inline_svg(panel, title + panel.caption)) for panel in drawn]

    decided = [replace(table, rows=table.winners) for table in report.tables if table.winners]
    if overview := report.overview or (make_overview(decided, report.ddof) if len(decided) > 1 else None):
        grid = overview_grid(overview, report)
        yield _Section(grid.title, grid, [])
    looks = looks_for(report.tables)
    for table in report.tables:
        grid = main_grid(table, report)
        shown = grid if not report.overview or table.paired else None
        yield _Section(grid.title, shown, charts(grid.title, [*panels(table, looks)]))
        for pivot in report.pivots(table):
            grid = pivot_grid(pivot, table, report)
            yield _Section(grid.title, grid, charts(grid.title, [pivot_panel(pivot, table)]))


def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["printable"] = printable
    return templates.get_template(name)
