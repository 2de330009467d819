"""Rich tables, for a terminal or a text file."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from gnnkit.core.text import printable
from gnnkit.reporting.document import Report
from gnnkit.reporting.layout import BOLD_MEANS, Cell, Grid, grids

_UNWRAPPED_WIDTH = 10_000
_NARROWEST_NAMES = 22

Column = list[Text]  # its heading comes first


@dataclass(frozen=True)
class _Fitted:
    """A grid that never cuts a number: names wrap, and columns that do not fit go to a second block."""

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        columns = [
            [Text(printable(heading)), *_texts(cells)]
            for heading, *cells in zip(self.grid.headings, *self.grid.lines, strict=True)
        ]
        names, *numbers = columns
        room = options.max_width - min(_width(names), _NARROWEST_NAMES, options.max_width // 2)
        gap = 1 if _span(numbers, 1) <= room < _span(numbers, 2) else 2
        yield Text(printable(self.grid.title), style="bold")
        for block in _blocks(numbers, gap, room):
            yield Text()
            yield _table(names, block, gap, max(options.max_width - _span(block, gap), 1))
        yield Text()
        for note in self.grid.notes:
            yield Text(f"* {note}" if note == BOLD_MEANS else printable(note))


def _texts(cells: list[Cell]) -> Column:
    """A star goes with bold, for a pipe or a file has no styles."""
    return [
        Text(f"* {cell.text}", style="bold") if cell.bold else Text(printable(cell.text)) for cell in cells
    ]


def _width(column: Column) -> int:
    return max(cell_len(text.plain) for text in column)


def _span(columns: list[Column], gap: int) -> int:
    return sum(_width(column) + gap for column in columns)


def _blocks(columns: list[Column], gap: int, room: int) -> list[list[Column]]:
    blocks: list[list[Column]] = [[]]
    for column in columns:
        if blocks[-1] and _span([*blocks[-1], column], gap) > room:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _table(names: Column, numbers: list[Column], gap: int, room_for_names: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, gap - 1))
    # Given the widths, Rich does not measure each cell, which halves its time.
    table.add_column(names[0], overflow="fold", width=min(_width(names), room_for_names))
    for column in numbers:
        table.add_column(column[0], justify="right", overflow="fold", width=_width(column))
    for line in list(zip(names, *numbers, strict=True))[1:]:
        table.add_row(*line)
    return table


def renderable(report: Report) -> RenderableType:
    parts: list[RenderableType] = []
    for grid in grids(report):
        parts += [_Fitted(grid), *([Text()] if grid.notes else [])]
    if not report.tables:
        parts.append(Text("No run has finished."))
    parts += [Text(f"warning: {printable(each)}", style="yellow") for each in report.warnings]
    return Group(*parts)


def render(report: Report) -> str:
    text = io.StringIO()
    Console(file=text, width=_UNWRAPPED_WIDTH, color_system=None, force_jupyter=False).print(
        renderable(report)
    )
    return text.getvalue()
