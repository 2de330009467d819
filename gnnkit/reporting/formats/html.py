"""One page that needs no other file and no network."""

from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib.style

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats.charts import STYLE, Chart, colour, pivot_chart, table_charts
from gnnkit.reporting.layout import Grid, main_grid, pivot_grid


@dataclass(frozen=True)
class _Section:
    grid: Grid
    charts: list[Chart]


def render(report: Report) -> str:
    sections = []
    with matplotlib.style.context(["default", STYLE]):
        for table in report.tables:
            sections.append(_Section(main_grid(table, report), list(table_charts(table))))
            for pivot in report.pivots(table):
                sections.append(_Section(pivot_grid(pivot, table, report), [pivot_chart(pivot, table)]))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["printable"] = printable
    return templates.get_template("page.html").render(
        sections=sections, warnings=report.warnings, colour=colour
    )
