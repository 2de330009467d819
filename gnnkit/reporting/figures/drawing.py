"""From panels to files, and to the page's inline SVG. The same report gives the same bytes."""

import io
import re
import warnings
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from gnnkit.core.errors import InputError
from gnnkit.core.files import write_bytes
from gnnkit.core.progress import log
from gnnkit.reporting.document import Report
from gnnkit.reporting.figures.panels import Panel, looks_for, panels, pivot_panel
from gnnkit.reporting.figures.point_labels import spread_labels
from gnnkit.reporting.figures.style import STYLE, shortened

_INCHES_IN_A_PAPER = 3.4, 2.5  # one column of two
_INCHES_ON_THE_PAGE = 4.4, 2.9
_DOTS_PER_INCH = 200
_UNDATED: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
}
_NEEDS = {
    "curves": "runs with a history.json",
    "loss": "runs with a history.json",
    "trials": "the runs of a search",
    "setting": "--by SETTING",
}


def save_figure(report: Report, path: Path, kinds: Sequence[str]) -> None:
    """A panel for each table and kind; with no `kinds`, for each that there is data for, but the losses."""
    looks, chosen = looks_for(report.tables), []
    for table in report.tables:
        offered = [*panels(table, looks), *(pivot_panel(pivot, table) for pivot in report.pivots(table))]
        wanted = [each for each in offered if (each.kind in kinds if kinds else each.kind != "loss")]
        chosen += [(shortened(table.name), panel) for panel in wanted]
    if not report.tables:
        raise InputError("no run has finished, so there is nothing to draw", path=path)
    for kind in kinds:
        if all(panel.kind != kind for _, panel in chosen):
            raise InputError(f"--figure {kind} needs {_NEEDS[kind]}", path=path)
    write_bytes(path, _drawn(chosen, _INCHES_IN_A_PAPER, path.suffix[1:].lower(), "gnnkit"))
    log.info("Saved the figure in %s", path)


def inline_svg(panel: Panel, name: str) -> str:
    """`name` keeps its ids apart from those of the page's other charts."""
    text = _drawn([("", panel)], _INCHES_ON_THE_PAGE, "svg", name).decode()
    drawing = re.search(r'(viewBox="[^"]*")[^>]*>(.*)', text, re.DOTALL)
    assert drawing
    # Groups are numbered afresh in each chart, and a page may not repeat an id.
    return f"<svg {drawing[1]}>" + re.sub(r'<g id="[^"]*"', "<g", drawing[2])


def _drawn(titled: list[tuple[str, Panel]], inches: tuple[float, float], format: str, salt: str) -> bytes:
    across = min(len(titled), 2)
    down, content = ceil(len(titled) / across), io.BytesIO()
    with matplotlib.style.context(["default", STYLE | {"svg.hashsalt": salt}]), warnings.catch_warnings():
        if format == "svg":
            warnings.filterwarnings("ignore", "Glyph")  # the viewer draws the text, with its own fonts
        figure = Figure(figsize=(across * inches[0], down * inches[1]), layout="tight")
        for place, (title, panel) in enumerate(titled, 1):
            panel.draw(figure.add_subplot(down, across, place, title=title))
        spread_labels(figure)
        figure.savefig(content, format=format, dpi=_DOTS_PER_INCH, metadata=_UNDATED.get(format))
    return content.getvalue()
