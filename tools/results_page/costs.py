"""What has no record, and about how long it would take on one core."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from statistics import fmean, median
from typing import Any, NamedTuple

from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment.plan import DEFAULT_GRID
from gnnkit.experiment.protocols import FINAL_RUNS
from gnnkit.experiment.sweep.study import Part, read_study
from gnnkit.recipes.resolve import parse_budget
from gnnkit.reporting.labels import SIZES
from tools.results_page.goals import Goal
from tools.results_page.lines import EPOCHS, Line


class Estimate(NamedTuple):
    """For a model of the usual depth, at 100k parameters. These are guesses from the sizes, not timings."""

    seconds: float  # an epoch
    epochs: int
    graphs: int  # for training
    folds: int = 1
    layers: int = 4


ESTIMATES = {
    "zinc": Estimate(3, 180, 10_000),
    "cluster": Estimate(30, 70, 10_000),
    "pattern": Estimate(35, 80, 10_000),
    "pattern-v3": Estimate(35, 80, 10_000),
    "mnist": Estimate(60, 120, 55_000),
    "cifar10": Estimate(80, 130, 45_000),
    "tsp": Estimate(600, 250, 10_000),
    "multitask": Estimate(4, 4000, 5120),
    "multitask-large": Estimate(4, 4000, 5120),
    "mutag": Estimate(0.06, 250, 150, 10),
    "ptc-mr": Estimate(0.1, 250, 275, 10),
    "enzymes": Estimate(0.3, 350, 480, 10),
    "proteins": Estimate(0.6, 250, 890, 10),
    "imdb-binary": Estimate(0.4, 250, 800, 10),
    "nci1": Estimate(2, 300, 3288, 10),
    "dd": Estimate(4, 250, 942, 10),
    "cora": Estimate(0.03, 200, 1, layers=2),
    "citeseer": Estimate(0.05, 200, 1, layers=2),
}
_GINS_EPOCHS, _GINS_BATCHES, _USUAL_BATCH = 350, 50, 32
_DEEP = 16  # layers, at 500k parameters


@dataclass
class Cost:
    runs: int = 0
    seconds: float = 0
    measured: int = 0  # of the runs, those whose cost comes from a record

    def add(self, runs: int, seconds: float, measured: bool) -> None:
        self.runs += runs
        self.seconds += runs * seconds
        self.measured += runs * measured


def run_seconds(
    lines: list[Line], dataset: str, model: str, protocol: str, layers: int | None, **size: int
) -> tuple[float, bool]:
    """A run's time, and whether records gave it. Time is taken to grow as the layers and the graphs do."""
    usual = ESTIMATES[dataset]
    seconds, epochs = usual.seconds, float(usual.epochs)
    optimistic = protocol == BEST_AVERAGED_EPOCH
    if optimistic:
        seconds, epochs = seconds * _GINS_BATCHES * _USUAL_BATCH / usual.graphs, _GINS_EPOCHS
    alike = [
        line
        for line in lines
        if (line.data.entry, line.row.model, line.row.optimistic) == (dataset, model, optimistic)
    ]
    depth = layers or usual.layers
    seconds *= depth / usual.layers
    if alike:
        seconds = median(
            line.row.seconds_per_epoch
            * (layers / line.settings["model.layers"] if layers else _to_usual_depth(line))
            * (1 if line.data.standard else usual.graphs / line.data.train_size)
            for line in alike
        )
        epochs = fmean([line.row.epochs for line in alike if not line.capped] or [epochs])
    return seconds * size.get("graphs", usual.graphs) / usual.graphs * size.get("epochs", epochs), bool(alike)


def _to_usual_depth(line: Line) -> float:
    own = line.settings["model.layers"]
    return (line.replaced or {}).get("model.layers", own) / own


def goal_cost(goal: Goal, lines: list[Line]) -> tuple[Cost, list[str]]:
    cost, missing = Cost(), []
    for want in goal.wants:
        held = max((line.row.n for line in want.answers(lines) if not want.too_small(line)), default=0)
        if (left := want.seeds * ESTIMATES[want.dataset].folds - held) > 0:
            where = want.dataset, want.models[0], want.protocol, want.settings.get("model.layers")
            cost.add(left, *run_seconds(lines, *where, **want.least or {}))
            several = len({each.dataset for each in goal.wants}) > 1
            missing.append(want.models[0] + f" on {want.dataset}" * several)
    return cost, list(dict.fromkeys(missing))


def study_cost(name: str, lines: list[Line]) -> tuple[int, Cost]:
    """How many runs its parts list, and the cost of those that have no record of a full run."""
    total, cost = 0, Cost()
    for part in read_study(name).parts:
        for dataset, model, settings in product(part.datasets, part.models, _points(part)):
            folds = ESTIMATES[dataset].folds
            protocol = part.protocol or ("k-fold" if folds > 1 else "fixed")
            each = (
                1
                if protocol != "nested"
                else prod(map(len, (part.grid or DEFAULT_GRID).values())) + FINAL_RUNS
            )
            held = {
                ((result.spec.search or result.spec).seed, result.spec.fold)
                for line in lines
                if (line.data.entry, line.row.model, line.row.protocol) == (dataset, model, protocol)
                and _is_of(line, part, settings)
                for result in line.results
            }
            wanted = set(product(part.seeds, range(folds)))
            total += each * len(wanted)
            layers = _DEEP if part.params else settings.get("model.layers")
            # Patience alone keeps a run going for this long.
            size = (
                {"epochs": ESTIMATES[dataset].epochs + p} if (p := settings.get("train.early_stop")) else {}
            )
            cost.add(each * len(wanted - held), *run_seconds(lines, dataset, model, protocol, layers, **size))
    return total, cost


def _points(part: Part) -> Iterator[dict[str, Any]]:
    grid = {} if part.protocol == "nested" else part.grid
    return (part.set | dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _is_of(line: Line, part: Part, settings: dict[str, Any]) -> bool:
    if line.reduced or line.spec.recipe != (part.recipe or "default") or not line.has(settings):
        return False
    if part.protocol == "nested":
        unasked = line.row.changes.keys() - settings.keys() - SIZES
        return unasked <= (part.grid or DEFAULT_GRID).keys() and all(
            line.row.changes.get(key) == values for key, values in part.grid.items()
        )
    if part.params is None:
        return line.departs_only_in({EPOCHS, *settings})
    budgeted = {EPOCHS, "model.layers", "train.batch_size", *settings}
    return line.row.params > 0.7 * parse_budget(part.params) and line.departs_only_in(budgeted)
