"""The page's charts, as inline SVG. Rows are known by colour, so that no name passes through matplotlib."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from gnnkit.core.text import printable
from gnnkit.reporting.pivots import Pivot
from gnnkit.reporting.rows import Row
from gnnkit.reporting.tables import Table
from gnnkit.tasks.metrics import find_metric

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two of Tol's.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#000000"]
_GREY = "#b8bec6"
_MOST_CURVES_PER_ROW = 10
_LONGEST_TICK = 16

STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff2",
}


@dataclass(frozen=True)
class Chart:
    caption: str
    svg: str


def colour(rank: int) -> str:
    return _COLOURS[rank] if rank < len(_COLOURS) else _GREY


def table_charts(table: Table) -> Iterator[Chart]:
    yield from _learning_curves(table)
    for caption, label, costs in (
        ("Score against size", "parameters", [row.params for row in table.rows]),
        ("Score against time", "seconds per epoch", [row.seconds_per_epoch for row in table.rows]),
    ):
        axes = _axes(label, f"test {table.metric}")
        for rank, (row, cost) in enumerate(zip(table.rows, costs, strict=True)):
            _plot_scores(axes, [cost], [row], rank)
        if min(costs) > 0 and max(costs) > 20 * min(costs):
            _logarithmic(axes, "x")
        if max(costs) >= 1000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        yield _chart(f"{caption}, with the mean's interval", axes)


def pivot_chart(pivot: Pivot, table: Table) -> Chart:
    setting = printable(pivot.setting)
    axes = _axes(setting, f"test {table.metric}")
    for rank, rows in enumerate(pivot.lines.values()):
        places = [place for place, row in enumerate(rows) if row]
        _plot_scores(axes, places, [row for row in rows if row], rank)
    ticks = [_shortened(printable(value)) for value in pivot.values]
    crowded = sum(map(len, ticks)) > 40
    axes.set_xticks(range(len(ticks)), ticks, rotation=30 * crowded, ha="right" if crowded else "center")
    return _chart(f"Score by {setting}, with the mean's interval", axes)


def _shortened(text: str) -> str:
    return (
        text if len(text) <= _LONGEST_TICK else f"{text[: _LONGEST_TICK // 2]}…{text[-_LONGEST_TICK // 2 :]}"
    )


def _learning_curves(table: Table) -> Iterator[Chart]:
    histories = [
        (rank, history)
        for rank, row in enumerate(table.rows[: len(_COLOURS)])
        for folder, _ in row.finished[:_MOST_CURVES_PER_ROW]
        if (history := folder.history())
    ]
    if not histories:
        return
    runs = sum(len(row.runs) for row in table.rows)
    plots = {
        label: [(rank, [getattr(epoch, field) for epoch in history]) for rank, history in histories]
        for field, label in (("val", f"validation {table.metric}"), ("train_loss", "training loss"))
    }
    for rank, history in histories:
        for name in dict.fromkeys(name for epoch in history for name in epoch.auxiliary):
            values = [epoch.auxiliary.get(name, 0.0) for epoch in history]
            plots.setdefault(f"auxiliary loss: {printable(name)}", []).append((rank, values))
    for label, curves in plots.items():
        axes = _axes("epoch", label)
        for rank, values in reversed(curves):
            marker = "." if len(values) == 1 else ""
            axes.plot(range(1, len(values) + 1), values, marker=marker, color=colour(rank), lw=1, alpha=0.75)
        least, most = min(min(each) for _, each in curves), max(max(each) for _, each in curves)
        is_error = not label.startswith("validation") or not find_metric(table.metric).higher_is_better
        if is_error and least > 0 and most > 10 * least:
            _logarithmic(axes, "y")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        yield _chart(
            f"{label[0].upper()}{label[1:]}, a line for each run ({len(curves)} of {runs} drawn)", axes
        )


def _plot_scores(axes: Axes, places: list[float] | list[int], rows: list[Row], rank: int) -> None:
    margins = [row.interval[1] - row.mean if row.interval else 0.0 for row in rows]
    means = [row.mean for row in rows]
    in_front = 2 + 1 / (rank + 1)
    axes.errorbar(places, means, margins, marker="o", ms=5, lw=1.2, color=colour(rank), zorder=in_front)


def _axes(x: str, y: str) -> Axes:
    return Figure(figsize=(4.6, 2.9), layout="tight").add_subplot(xlabel=x, ylabel=y)


def _logarithmic(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _chart(caption: str, axes: Axes) -> Chart:
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    with matplotlib.rc_context({"svg.hashsalt": caption}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawing = re.search(r'(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)
    assert drawing
    # Groups are numbered afresh in each chart, and a page may not repeat an id.
    return Chart(caption, f"<svg {drawing[1]}>" + re.sub(r'<g id="[^"]*"', "<g", drawing[2]))
