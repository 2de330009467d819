"""The finished report, which every format draws from."""

from dataclasses import dataclass, field

from gnnkit.core.runs import Which
from gnnkit.reporting.pivots import Pivot, make_pivot
from gnnkit.reporting.rows import Row
from gnnkit.reporting.runs import Runs
from gnnkit.reporting.tables import Table


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    warnings: list[str]
    score: Which
    ddof: int
    by: list[str]
    runs: Runs = field(repr=False)

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in table.rows]

    def pivots(self, table: Table) -> list[Pivot]:
        return [pivot for setting in self.by if (pivot := make_pivot(table, setting))]

    def render(self, format: str = "table") -> str:
        from gnnkit.reporting.formats import render

        return render(self, format)

    def __str__(self) -> str:
        return self.render()
