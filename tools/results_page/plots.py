"""The page's plots. The same records and matplotlib give the same bytes."""

import io
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gnnkit.reporting.formats.charts import STYLE, colour
from tools.results_page import goals
from tools.results_page.goals import Goal
from tools.results_page.lines import Line
from tools.results_page.verdicts import LARGER, answers, published_for

Point = tuple[float, float, float]  # x, y and its deviation


class Dot(NamedTuple):
    label: str
    ours: tuple[float, float]
    paper: tuple[float, float] | None


class Plot(NamedTuple):
    """Either `dots`, a row each, or `curves` by label."""

    name: str
    caption: str
    axes: tuple[str, str]
    dots: list[Dot]
    curves: dict[str, list[Point]]


def plots_of(goal: Goal, lines: list[Line]) -> list[Plot]:
    error = "test MAE at the last epoch (lower is better)"
    if goal is goals.ZINC:
        plot = Plot("zinc", "ZINC, beside the published scores", (error, ""), list(_dots(goal, lines)), {})
    elif goal is goals.ABLATIONS:
        plot = Plot("ablations", goal.title, (error, ""), list(_dots(goal, lines)), {})
    elif goal is goals.MULTITASK:
        axes = "nodes in a test graph (training: 15 to 24)", "log10 of the MSE over the mean predictor's"
        plot = Plot("extrapolation", "Error against the size of the graph", axes, [], _by_size(lines))
    elif goal is goals.CORA:
        axes = "layers", "test accuracy at the last epoch"
        plot = Plot("cora", "Accuracy against depth", axes, [], _by_depth(lines))
    else:
        return []
    return [plot] if plot.dots or plot.curves else []


def _dots(goal: Goal, lines: list[Line]) -> Iterator[Dot]:
    for want in goal.wants:
        for line in want.answers(lines):
            row, paper = line.rows[goal.score], published_for(want, line) if goal.margin else None
            label = f"{line.label.replace('model.', '')}{', reduced' * line.reduced}, n = {row.n}"
            yield Dot(label, (row.mean, row.std or 0), paper and (paper.mean, paper.std or 0))


def _by_size(lines: list[Line]) -> dict[str, list[Point]]:
    curves = {}
    for line in answers(goals.MULTITASK, lines):
        if scorings := line.scorings(LARGER):
            ratios = {n: [s.by_size[n][0] - s.by_size[n][1] for s in scorings] for n in scorings[0].by_size}
            label = f"{line.label}, {line.row.epochs:.0f} epochs"
            curves[label] = [(size, fmean(each), 0.0) for size, each in sorted(ratios.items())]
    return curves


def _by_depth(lines: list[Line]) -> dict[str, list[Point]]:
    curves: dict[str, list[Point]] = {}
    for line in answers(goals.CORA, lines):
        row, recipe = line.rows["last"], line.spec.recipe
        label = line.row.model + f", recipe {recipe}" * (recipe != "default") + ", reduced" * line.reduced
        curves.setdefault(label, []).append((line.settings["model.layers"], row.mean, row.std or 0))
    return curves


def draw(plot: Plot, format: str = "svg") -> bytes:
    with matplotlib.style.context(["default", STYLE, {"svg.hashsalt": plot.name}]):
        figure = Figure((7, 1 + 0.28 * len(plot.dots) if plot.dots else 3.6), layout="constrained")
        axes = figure.add_subplot(xlabel=plot.axes[0], ylabel=plot.axes[1])
        (_draw_dots if plot.dots else _draw_curves)(axes, plot)
        if plot.curves or any(dot.paper for dot in plot.dots):
            figure.legend(loc="outside right upper", frameon=False)
        content = io.BytesIO()
        figure.savefig(content, format=format, metadata={"Date": None, "Creator": None})
    return content.getvalue()


def _draw_dots(axes: Axes, plot: Plot) -> None:
    sides = {"gnnkit": [dot.ours for dot in plot.dots], "published": [dot.paper for dot in plot.dots]}
    shift = 0.14 * any(sides["published"])
    for rank, (name, scores) in enumerate(sides.items()):
        if points := [(at + (shift if rank else -shift), *score) for at, score in enumerate(scores) if score]:
            places, means, deviations = zip(*points, strict=True)
            axes.errorbar(
                means, places, xerr=deviations, fmt="os"[rank], ms=4, color=colour(rank), label=name
            )
    axes.set_yticks(range(len(plot.dots)), [dot.label for dot in plot.dots])
    axes.set_ylim(len(plot.dots) - 0.5, -0.5)


def _draw_curves(axes: Axes, plot: Plot) -> None:
    for rank, (label, points) in enumerate(plot.curves.items()):
        x, y, deviations = zip(*points, strict=True)
        spread = deviations if any(deviations) else None
        axes.errorbar(
            x, y, spread, marker="o" if len(x) < 10 else None, ms=4, color=colour(rank), label=label
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
