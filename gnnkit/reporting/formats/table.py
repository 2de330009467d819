"""Tables for a terminal or a text file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats.grids import grids
from gnnkit.reporting.layout import BOLD_MEANS, Cell, Grid

WIDTH = 120  # where there is no terminal to measure
_NARROWEST_NAMES = 16
_BOLD, _YELLOW = Style(bold=True), Style(color="yellow")

Line = list[Segment]
Column = list[Segment]  # its headings come first


@dataclass(frozen=True)
class _Fitted:
    """It cuts no number, name or path. Columns that do not fit go to a second block."""

    report: Report

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in _lines(
            self.report, options.max_width if console.is_terminal else min(options.max_width, WIDTH)
        ):
            yield from line
            yield Segment.line()


def _lines(report: Report, width: int) -> Iterator[Line]:
    for grid in grids(report):
        yield from _grid(grid, width)
    if not report.tables:
        yield [Segment("No run has finished.")]
    for warning in report.warnings:
        about_a_path = os.sep in warning.partition(" ")[0]  # one line, for grep
        text = f"warning: {warning}"
        yield from [[Segment(printable(text), _YELLOW)]] if about_a_path else _wrapped(text, width, _YELLOW)


def _grid(grid: Grid, width: int) -> Iterator[Line]:
    head = [grid.headings, *filter(None, [grid.subheadings])]
    names, *numbers = (
        [
            *(Segment(printable(line[place]), _BOLD) for line in head),
            *(_cell(line[place]) for line in grid.lines),
        ]
        for place in range(len(grid.headings))
    )
    room = width - min(_width(names), _NARROWEST_NAMES, width // 2)
    gap = 1 if _span(numbers, 1) <= room < _span(numbers, 2) else 2
    rules = {len(head) + place for place in (0, *grid.rules)}
    yield from _wrapped(grid.title, width, _BOLD)
    blocks = _blocks(numbers, gap, room)
    for block in blocks:
        yield []
        yield from _block(names, block, rules, gap, width, sparse=bool(grid.subheadings) and len(blocks) > 1)
    yield []
    caption = grid.caption.replace("Underlined:", "^ Underlined:").replace("Bold:", "* Bold:")
    notes = [*filter(None, [caption]), *grid.notes, *grid.details]
    for note in notes:
        yield from _wrapped(f"* {note}" if note == BOLD_MEANS else note, width)
    yield from [[]] if notes else []


def _cell(cell: Cell) -> Segment:
    """Signs go with the styles, for a pipe or a file has none."""
    if not cell.best and not cell.bold:
        return Segment(printable(cell.text))
    return Segment(
        f"{'^' * cell.best}{'*' * cell.bold} {cell.text}", Style(bold=cell.bold, underline=cell.best)
    )


def _width(column: Column) -> int:
    return max(cell.cell_length for cell in column)


def _span(columns: list[Column], gap: int) -> int:
    return sum(_width(column) + gap for column in columns)


def _blocks(columns: list[Column], gap: int, room: int) -> list[list[Column]]:
    blocks: list[list[Column]] = [[]]
    for column in columns:
        if blocks[-1] and _span([*blocks[-1], column], gap) > room:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _block(
    names: Column, numbers: list[Column], rules: set[int], gap: int, width: int, *, sparse: bool
) -> Iterator[Line]:
    """A name that is too long for its column gets a line of its own. `sparse` drops lines with no number."""
    widths = [_width(column) + gap for column in numbers]
    room = max((name.cell_length for name in names if name.cell_length <= width - sum(widths)), default=0)
    for place, (name, *cells) in enumerate(zip(names, *numbers, strict=True)):
        if place in rules:
            yield [Segment("─" * (room + sum(widths)))]
        if sparse and all(cell.text == Cell().text for cell in cells):
            continue
        if name.cell_length > room:
            fits = name.cell_length + gap <= width
            yield from [[name, Segment(" " * gap)]] if fits else _wrapped(name.text, width)
            name = Segment("")
        line = [name, Segment(" " * (room - name.cell_length))]
        for cell, own in zip(cells, widths, strict=True):
            line += [Segment(" " * (own - cell.cell_length)), cell]
        yield line


def _wrapped(text: str, width: int, style: Style | None = None) -> Iterator[Line]:
    """Between words, by their width on a screen, which `textwrap` does not measure."""
    line, *words = printable(text).split(" ")
    for word in words:
        if cell_len(line) + 1 + cell_len(word) > width:
            yield [Segment(line, style)]
            line = " "
        line += f" {word}"
    yield [Segment(line, style)]


def renderable(report: Report) -> _Fitted:
    return _Fitted(report)


def render(report: Report) -> str:
    return "".join("".join(segment.text for segment in line) + "\n" for line in _lines(report, WIDTH))
