"""The finished report, which every format draws from."""

from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import write_bytes
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, Which
from gnnkit.experiment.records import ENDING
from gnnkit.reporting.figures import ENDINGS
from gnnkit.reporting.formats import FORMATS, choose_format
from gnnkit.reporting.overview.table import Overview
from gnnkit.reporting.pivots import Pivot, make_pivot
from gnnkit.reporting.rows import Row
from gnnkit.reporting.runs import Runs
from gnnkit.reporting.tables import Table


@dataclass(frozen=True, repr=False)
class Report:
    tables: list[Table]
    warnings: list[str]
    score: Which
    ddof: int
    by: list[str]
    runs: Runs
    overview: Overview | None = None  # where it was asked for, it stands in place of the tables

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in (*table.rows, *table.unprinted)]

    def pivots(self, table: Table) -> list[Pivot]:
        return [pivot for setting in self.by if (pivot := make_pivot(table, setting))]

    def render(self, format: str = "table") -> str:
        return FORMATS[choose_format(format)](self)

    def save(self, path: Path, format: str) -> None:
        path = path.resolve()
        run = RunFolder(path.parent)
        if path.suffix in (".json", ".safetensors") and (run.finished or run.info_file.exists()):
            raise InputError("this could overwrite a file of the run; save the report elsewhere", path=path)
        if path.name.endswith(ENDING):
            raise InputError("this is the name of a result record; save the report under another", path=path)
        write_bytes(path, self.render(format).encode())
        if path.suffix.lower() in ENDINGS:
            log.warning(
                "%s holds text in the format %s, whatever its ending says. For a figure, use --plot %s",
                *(path.name, format, path.name),
            )

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from gnnkit.reporting.formats.html import for_notebook

        return for_notebook(self)
