"""Results go to stdout, as text or as one JSON document."""

import sys
from collections.abc import Mapping

import msgspec
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

from gnnkit.core.text import printable, printable_lines

_UNWRAPPED_WIDTH = 10_000


def show(*renderables: RenderableType) -> None:
    """Print with markup off, so that users' text stays text. Piped output is never cut to a width."""
    width = None if sys.stdout.isatty() else _UNWRAPPED_WIDTH
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for renderable in renderables:
        console.print(renderable)


def show_json(document: object) -> None:
    encoded = msgspec.json.encode(document, enc_hook=_plain)
    print(msgspec.json.format(encoded, indent=2).decode())


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def table(*headings: str, title: str | None = None, text_columns: int = 1) -> Table:
    """An empty table whose first `text_columns` columns are left-aligned, and the rest, numbers, right."""
    result = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for position, heading in enumerate(headings):
        result.add_column(heading, justify="left" if position < text_columns else "right", overflow="fold")
    return result


def facts(pairs: Mapping[str, object]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, value in pairs.items():
        grid.add_row(printable(name), printable_lines(str(value)))
    return grid


def format_score(value: float, metric: str) -> str:
    from gnnkit.tasks.metrics import METRICS  # keeps NumPy out of --help

    if any(each.name == metric and each.in_percent for each in METRICS):
        return f"{value:.2f}"
    return f"{value:.4f}" if not value or 0.01 <= abs(value) < 1e12 else f"{value:.4g}"


def metric_title(metric: str, positive: str | None) -> str:
    if positive is None:
        return metric
    return f"{metric} of {'class ' if positive.isdigit() else ''}{printable(positive)}"
