"""What can be drawn of one table. A panel draws itself on the axes that it is given."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from gnnkit.core.text import printable
from gnnkit.reporting.figures.point_labels import label_point
from gnnkit.reporting.figures.style import COLOURS, Look, Looks, add_legend, logarithmic, looks_of, shortened
from gnnkit.reporting.pivots import Pivot
from gnnkit.reporting.rows import Row
from gnnkit.reporting.tables import Table

_MOST_CURVES_PER_ROW = 10
_MOST_LABELLED = 12
_LONGEST_TICK = 16

Curves = list[tuple[str, list[float]]]  # a row's name, and one of its runs' values by epoch


class Panel(NamedTuple):
    kind: str
    caption: str
    draw: Callable[[Axes], None]


def looks_for(tables: list[Table]) -> Looks:
    """A model looks the same on every dataset."""
    winners = (row.method_name for table in tables for row in table.winners)
    return looks_of([*winners, *(row.method_name for table in tables for row in table.rows)])


def panels(table: Table, looks: Looks) -> Iterator[Panel]:
    for kind, label, costs in (
        ("size", "parameters", [row.params for row in table.rows]),
        ("time", "seconds per epoch", [row.seconds_per_epoch for row in table.rows]),
    ):
        hollow = "; hollow: lost on validation" if len(table.winners) < len(table.rows) else ""
        caption = f"Score against {kind}, with the mean's interval{hollow}"
        yield Panel(kind, caption, partial(_against_cost, table, looks, label, costs))
    yield from _learning_curves(table, looks)
    if any(len(row.trial_scores) > 1 for row in table.winners):
        yield Panel("trials", "The best validation score so far, by trial", partial(_by_trial, table, looks))


def pivot_panel(pivot: Pivot, table: Table) -> Panel:
    def draw(axes: Axes) -> None:
        axes.set(xlabel=printable(pivot.setting), ylabel=_score("test", table))
        looks = looks_of(pivot.lines)
        for name, rows in pivot.lines.items():
            places = [place for place, row in enumerate(rows) if row]
            _plot_scores(axes, places, [row for row in rows if row], looks[name])
        ticks = [shortened(value, _LONGEST_TICK) for value in pivot.values]
        crowded = sum(map(len, ticks)) > 40
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 * crowded, ha="right" if crowded else "center")
        add_legend(axes, dict([*looks.items()][: len(COLOURS)]), markers=True)

    return Panel("setting", f"Score by {printable(pivot.setting)}, with the mean's interval", draw)


def _score(split: str, table: Table) -> str:
    return f"{split} {printable(table.metric)}"


def _against_cost(table: Table, looks: Looks, label: str, costs: list[float] | list[int], axes: Axes) -> None:
    axes.set(xlabel=label, ylabel=_score("test", table))
    for row, cost in zip(table.rows, costs, strict=True):
        _plot_scores(axes, [cost], [row], looks[row.method_name], hollow=not row.winner)
        if row.winner or len(table.rows) <= _MOST_LABELLED:
            name = row.name if len(table.rows) <= _MOST_LABELLED else row.method_name
            label_point(axes, (cost, row.mean), shortened(name))
    if min(costs) > 0 and max(costs) > 20 * min(costs):
        logarithmic(axes, "x")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if max(costs) >= 1000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.margins(0.12, 0.08)


def _plot_scores(
    axes: Axes, places: list[float] | list[int], rows: list[Row], look: Look, *, hollow: bool = False
) -> None:
    margins = [row.interval[1] - row.mean if row.interval else 0.0 for row in rows]
    axes.errorbar(
        places,
        [row.mean for row in rows],
        margins,
        marker=look.marker,
        ms=4 if hollow else 5,
        lw=1,
        color=look.colour,
        mfc="white" if hollow else look.colour,
        alpha=0.55 if hollow else 1,
        zorder=2 if hollow else 3,
    )


def _learning_curves(table: Table, looks: Looks) -> Iterator[Panel]:
    rows = table.rows[: len(COLOURS)]
    own = {row.name: looks[row.method_name] for row in rows}
    if len({look.colour for look in own.values()}) < len(own):
        own = looks_of(own)
    plots: dict[tuple[str, str], Curves] = defaultdict(list)
    for row in rows:
        for history in filter(None, (run.history() for run, _ in row.finished[:_MOST_CURVES_PER_ROW])):
            plots["curves", _score("validation", table)].append((row.name, [each.val for each in history]))
            plots["loss", "training loss"].append((row.name, [each.train_loss for each in history]))
            for name in dict.fromkeys(name for each in history for name in each.auxiliary):
                values = [each.auxiliary.get(name, 0.0) for each in history]
                plots["loss", f"auxiliary loss: {printable(name)}"].append((row.name, values))
    runs = sum(len(row.runs) for row in table.rows)
    for (kind, label), curves in plots.items():
        caption = f"{label[0].upper()}{label[1:]}, a line for each run ({len(curves)} of {runs} drawn)"
        is_error = kind == "loss" or not table.measure.higher_is_better
        yield Panel(kind, caption, partial(_draw_curves, curves, own, label, is_error))


def _draw_curves(curves: Curves, looks: Looks, label: str, is_error: bool, axes: Axes) -> None:
    axes.set(xlabel="epoch", ylabel=label)
    for name, values in reversed(curves):
        marker = "." if len(values) == 1 else ""
        axes.plot(
            range(1, len(values) + 1), values, marker=marker, color=looks[name].colour, lw=1, alpha=0.75
        )
    _scale_curves(axes, is_error)
    add_legend(axes, {name: looks[name] for name, _ in curves})


def _scale_curves(axes: Axes, is_error: bool) -> None:
    """One large error would press all the others into a line."""
    least, most = axes.dataLim.intervaly
    if is_error and least > 0 and most > 10 * least:
        logarithmic(axes, "y")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _by_trial(table: Table, looks: Looks, axes: Axes) -> None:
    axes.set(xlabel="trials", ylabel=f"best {_score('validation', table)}")
    searched = [row for row in table.winners if row.trial_scores]
    for row in searched:
        tried = [(count, score) for count, score in enumerate(row.trial_scores, 1) if score is not None]
        counts, scores = zip(*tried, strict=True)
        best = [*accumulate(scores, max if table.measure.higher_is_better else min)]
        colour, marker = looks[row.method_name]
        steps = [*counts, len(row.trial_scores)], [*best, best[-1]]
        axes.step(*steps, where="post", color=colour, lw=1.2, marker=marker, ms=4, markevery=[-1])
    _scale_curves(axes, not table.measure.higher_is_better)
    add_legend(axes, {row.method_name: looks[row.method_name] for row in searched}, markers=True)
