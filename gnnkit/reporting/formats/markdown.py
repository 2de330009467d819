"""Pipe tables, as GitHub reads them."""

import html
import re

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats.grids import grids
from gnnkit.reporting.layout import Cell, Grid

_TAKES_BACKSLASH = re.compile(r"[\\`*_\[\]|#]")
# These start mathematics, strike-through, links and emoji, and not every dialect lets a backslash stop them.
_TAKES_ENTITY = re.compile(r"[$~@]|:(?=//|[\w+-]+:)|(?<=www)\.")
_STARTS_A_LIST = re.compile(r"^( |[-+]|\d+[.)])")


def render(report: Report) -> str:
    parts = [block for grid in grids(report) for block in blocks(grid)] or ["No run has finished."]
    if report.warnings:
        parts += ["### Warnings", _bullets(report.warnings)]
    return "\n\n".join(filter(None, parts)) + "\n"


def blocks(grid: Grid) -> list[str]:
    lines = [
        [*map(escape, grid.whole_headings)],
        [":--", *["--:"] * (len(grid.headings) - 1)],
        *([*map(_cell, line)] for line in grid.lines),
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return [
        grid.title and f"### {escape(grid.title)}",
        table,
        _bullets([*filter(None, [grid.caption]), *grid.notes, *grid.details]),
    ]


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.bold else escape(cell.text)
    return f"<ins>{text}</ins>" if cell.best else text


def _bullets(texts: list[str]) -> str:
    return "\n".join(f"- {_STARTS_A_LIST.sub(_last_as_entity, escape(text))}" for text in texts)


def escape(text: str) -> str:
    text = _TAKES_BACKSLASH.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
    return _TAKES_ENTITY.sub(_last_as_entity, text)


def _last_as_entity(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}&#{ord(match[0][-1])};"
