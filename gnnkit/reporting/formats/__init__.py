"""A module for each format, with a function `render(report) -> str`. Each is imported on use."""

from collections.abc import Callable
from pathlib import Path

from gnnkit.core.folders import PathLike
from gnnkit.core.lazy import LazyTable
from gnnkit.core.names import choose

FORMATS: LazyTable[Callable[..., str]] = LazyTable(
    {
        "table": "gnnkit.reporting.formats.table:render",
        "json": "gnnkit.reporting.formats.json:render",
        "csv": "gnnkit.reporting.formats.csv:render",
        "markdown": "gnnkit.reporting.formats.markdown:render",
        "latex": "gnnkit.reporting.formats.latex:render",
        "html": "gnnkit.reporting.formats.html:render",
    }
)

_BY_ENDING = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
}


def choose_format(name: str | None, out: PathLike | None = None, default: str = "table") -> str:
    if name is not None:
        return choose(name, FORMATS, "format")
    return _BY_ENDING.get(Path(out or "").suffix.lower(), default)
