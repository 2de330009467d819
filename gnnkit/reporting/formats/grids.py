"""The grids of a report, in the order in which every printed format draws them."""

from collections.abc import Iterator

from gnnkit.reporting.document import Report
from gnnkit.reporting.layout import Grid, table_grids
from gnnkit.reporting.overview.grid import overview_grid


def grids(report: Report) -> Iterator[Grid]:
    if report.overview:
        yield overview_grid(report.overview, report)
    for table in report.tables:
        yield from table_grids(table, report)
