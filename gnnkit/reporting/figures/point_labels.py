"""Names beside points, each where it covers the least."""

from math import cos, dist, hypot, pi, sin

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

_DISTANCES = (5, 14, 26, 42)  # in points; from the second on, a line leads to the name
_DIRECTIONS = [(cos(pi * step / 6), sin(pi * step / 6)) for step in (0, 6, 1, 11, 5, 7, 3, 9, 2, 4, 8, 10)]
_MARKER_SIZE = 7


def label_point(axes: Axes, point: tuple[float, float], name: str) -> None:
    """`spread_labels` moves it to its place."""
    line = {"arrowstyle": "-", "lw": 0.5, "color": "#8a929c", "shrinkA": 0, "shrinkB": 3}
    label = axes.annotate(
        name, point, (0, 0), textcoords="offset points", fontsize=7, ha="center", va="center", arrowprops=line
    )
    label.set_in_layout(False)


def spread_labels(figure: Figure) -> None:
    """The layout is settled first and then frozen, since the free places depend on it."""
    if not any(axes.texts for axes in figure.axes):
        return
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes in figure.axes:
        if axes.texts:
            _spread(axes, figure.dpi / 72)


def _spread(axes: Axes, pixels: float) -> None:
    points = (point for line in axes.lines for point in np.asarray(line.get_xydata()))
    side = _MARKER_SIZE * pixels
    markers = [tuple(each) for each in map(axes.transData.transform, points)]
    taken = [_around(x, y, side, side) for x, y in markers]
    for bars in (each for each in axes.collections if isinstance(each, LineCollection)):
        taken += [Bbox(axes.transData.transform(ends)).padded(side / 4) for ends in bars.get_segments()]
    for label in (each for each in axes.texts if isinstance(each, Annotation)):
        width, height = Text.get_window_extent(label).padded(pixels).size
        x, y = axes.transData.transform(label.xy)
        offers = []
        for distance in _DISTANCES:
            for across, up in _DIRECTIONS:
                shift = (
                    across * distance * pixels + _sign(across) * width / 2,
                    up * (distance * pixels + height / 2),
                )
                box = _around(x + shift[0], y + shift[1], width, height)
                outside = width * height - _overlap(box, axes.bbox)
                cost = round(2 * outside + sum(_overlap(box, other) for other in taken))
                # With no line to lead from it, a name is read as that of any point beside it.
                if distance == _DISTANCES[0]:
                    reach = max(_gap(box, (x, y)) + pixels, 1.5 * side)
                    cost += sum(_gap(box, other) < reach for other in markers if dist(other, (x, y)) > pixels)
                offers.append((cost, distance, shift, box))
            if any(not cost for cost, *_ in offers):
                break
        _, distance, shift, box = min(offers, key=lambda offer: offer[:2])
        label.xyann = shift[0] / pixels, shift[1] / pixels
        if label.arrow_patch and distance == _DISTANCES[0]:
            label.arrow_patch.set_visible(False)
        taken.append(box)


def _sign(value: float) -> int:
    return (value > 0.01) - (value < -0.01)


def _around(x: float, y: float, width: float, height: float) -> Bbox:
    return Bbox.from_bounds(x - width / 2, y - height / 2, width, height)


def _gap(box: Bbox, point: tuple[float, ...]) -> float:
    x, y = point
    return hypot(max(box.x0 - x, 0, x - box.x1), max(box.y0 - y, 0, y - box.y1))


def _overlap(one: Bbox, other: Bbox) -> float:
    width = min(one.x1, other.x1) - max(one.x0, other.x0)
    return max(width, 0) * max(min(one.y1, other.y1) - max(one.y0, other.y0), 0)
