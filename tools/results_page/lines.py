"""A line of the page: the recorded runs of one configuration, and how they fall short of the paper's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunResult, Which
from gnnkit.core.settings import format_setting
from gnnkit.core.spec import RunSpec
from gnnkit.experiment.protocols import group_runs
from gnnkit.experiment.records import Data, ResultRecord, Scoring, find_records
from gnnkit.reporting.labels import SIZES, assignments
from gnnkit.reporting.rows import Row, make_row

EPOCHS = "train.epochs"
# The papers' scores are on frozen files, and these are made anew by the same recipes.
GENERATED = ("pattern", "pattern-v3", "cluster", "mnist", "cifar10", "tsp", "multitask")


@dataclass(frozen=True, eq=False)
class Line:
    rows: dict[Which, Row]
    records: list[ResultRecord]
    data: Data
    expected: int  # scores, once every fold of its seeds is in

    @property
    def row(self) -> Row:
        return self.rows["best"]

    @cached_property
    def results(self) -> list[RunResult]:
        return [record.result for record in self.records]

    @property
    def spec(self) -> RunSpec:
        return self.results[0].spec

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.spec.settings.flat()

    @property
    def replaced(self) -> dict[str, Any] | None:
        return self.records[0].replaced

    @property
    def label(self) -> str:
        if self.replaced is None:
            details = assignments(self.row.changes)
        else:
            own = self.settings | {"model.network": self.spec.model.network}
            shown = {key: own.get(key) for key in self.replaced if not (key == EPOCHS and self.capped)}
            details = [f"recipe {self.spec.recipe}"] * (self.spec.recipe != "default") + assignments(shown)
        return f"{self.row.model} ({', '.join(details)})" if details else self.row.model

    @property
    def capped(self) -> bool:
        """A lowered cap that no run reached has changed nothing, unless the rate follows it."""
        if self.settings[EPOCHS] >= (self.replaced or {}).get(EPOCHS, 0):
            return False
        return self.settings["optim.schedule"] == "cosine" or any(
            r.stopped_by == EPOCHS for r in self.results
        )

    @property
    def reduced(self) -> bool:
        return self.capped or not self.data.standard

    @property
    def lacks_folds(self) -> bool:
        return self.row.n < self.expected

    def marks(self, seeds: int) -> list[str]:
        """`seeds` is how many the paper used."""
        cap = (self.replaced or {}).get(EPOCHS, 0)
        marks = {
            f"{len(self.row.seeds)} of {seeds} seeds": len(self.row.seeds) < seeds,
            f"{self.row.n} of {self.expected} folds": self.lacks_folds,
            f"{self.settings[EPOCHS]:,} of up to {cap:,} epochs": self.capped,
            f"{self.data.train_size:,} training graphs, not the standard set": not self.data.standard,
        }
        return [mark for mark, holds in marks.items() if holds]

    def has(self, settings: Mapping[str, Any]) -> bool:
        return all(format_setting(self.settings.get(k)) == format_setting(v) for k, v in settings.items())

    def departs_only_in(self, keys: set[str]) -> bool:
        """A budget moves the widths along with any other setting of the model."""
        if self.replaced is None:
            return False
        reshaped = any(key.startswith("model.") for key in keys & self.replaced.keys())
        return self.replaced.keys() <= keys | {"train.backend"} | (SIZES if reshaped else set())

    def scorings(self, entry: str | None = None) -> list[Scoring]:
        """Every run's test scoring on its own data, or on one version of `entry`. Else none."""
        fitting = [
            {each.data.content_id: each for each in record.scorings if self._fits(each, entry)}
            for record in self.records
        ]
        shared = [each for key, each in fitting[0].items() if all(key in other for other in fitting)]
        largest = max(shared, key=lambda each: (each.data.standard, each.data.train_size), default=None)
        return [each[largest.data.content_id] for each in fitting] if largest else []

    def _fits(self, scoring: Scoring, entry: str | None) -> bool:
        of_data = scoring.data.entry == entry if entry else scoring.data.content_id == self.data.content_id
        return of_data and (scoring.split, scoring.checkpoint) == ("test", "best")


def read_lines(folder: Path) -> list[Line]:
    """Quick runs are left out. Deviations are the population's, as the papers give them."""
    records = {file: file.read() for file in find_records(folder)}
    runs = [(file, record.result) for file, record in records.items()]
    lines = []
    for best, last in zip(group_runs(runs, "best"), group_runs(runs, "last"), strict=True):
        if not best.scores or (row := make_row(best, "best", 0)).quick:
            continue
        own = [records[file] for file, _ in best.runs]
        for (file, _), record in zip(best.runs, own, strict=True):
            if record.data is None:
                raise InputError("it does not describe its dataset; save it with --data-dir", path=file.path)
        lines.append(Line({"best": row, "last": make_row(last, "last", 0)}, own, own[0].data, best.expected))
    return sorted(lines, key=lambda line: (line.data.entry, line.row.protocol, line.label, line.spec.row_id))
