"""How figures look, and which colour and marker stand for which row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from gnnkit.core.text import printable
from gnnkit.reporting.rows import distinct

STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "text.parse_math": False,
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff2",
}

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two of Tol's.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#000000"]
_MARKERS = "osD^vPX<>*"
_LONGEST_NAME = 44


class Look(NamedTuple):
    colour: str
    marker: str


Looks = dict[str, Look]


def looks_of(names: Iterable[str]) -> Looks:
    """Markers differ too, for print without colour."""
    return {
        name: Look(COLOURS[place % len(COLOURS)], _MARKERS[place % len(_MARKERS)])
        for place, name in enumerate(distinct(names))
    }


def shortened(text: str, longest: int = _LONGEST_NAME) -> str:
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


def logarithmic(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def add_legend(axes: Axes, looks: Looks, *, markers: bool = False) -> None:
    handles = [
        Line2D([], [], color=c, marker=marker if markers else "", ms=4) for c, marker in looks.values()
    ]
    legend = axes.legend(handles, ["x"] * len(handles), handlelength=1.4, labelspacing=0.3, edgecolor="none")
    # Set afterwards, since matplotlib may drop an entry whose label starts with an underscore.
    for text, name in zip(legend.get_texts(), looks, strict=True):
        text.set_text(shortened(name))
