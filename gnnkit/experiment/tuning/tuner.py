"""The trials of a random or TPE search. `protocols` picks their winner, as it does a grid's.

Trials come in waves, and each sees only the waves before its own. So none depends on which ended first,
on how many ran at a time, or on how many there will be.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Literal

from msgspec.structs import replace

from gnnkit.core.errors import InputError
from gnnkit.core.ids import id_of
from gnnkit.core.runs import RunFolder
from gnnkit.core.seeds import derive_seed
from gnnkit.core.spec import STOPPED_BY_SEARCH, OptimSettings, RunSpec, Search
from gnnkit.experiment.protocols import is_settled
from gnnkit.experiment.search import badness, best_by, each_point
from gnnkit.experiment.tuning.fitting import FittedSpace
from gnnkit.experiment.tuning.space import Point, size_of

_MOST_DRAWS = 100


@dataclass(frozen=True)
class Rules:
    """A study's `[search]`, which is the same for all its models."""

    method: Literal["random", "tpe"] = "tpe"
    trials: int = 20
    wave: int = 4
    stop_after: int | None = None

    @property
    def learns(self) -> bool:
        """A trial depends on the scores of earlier ones."""
        return self.method == "tpe" or self.stop_after is not None


@dataclass(frozen=True, eq=False)
class Tuner:
    """One search for each fold. An `outline` is a spec that stands for all the trials of one."""

    rules: Rules
    space: FittedSpace
    _known: dict[tuple[str, int], RunSpec | None] = field(default_factory=dict, repr=False)

    @property
    def count(self) -> int:
        """No point is tried twice, so a small space may hold fewer trials than the study asks for."""
        return int(min(self.rules.trials, size_of(self.space.axes)))

    def outline(self, seeds: Sequence[int], budget: object) -> RunSpec:
        """Like the recipe, the study's `budget` may change the runs of some points only."""
        spec, rules = self.space.plan(self.space.reference), self.rules
        written = {key: axis.written for key, axis in self.space.axes.items()}
        waves = [rules.wave, rules.stop_after] if rules.learns else []
        plans = map(self.space.plan, self.space.along_axes())
        code = sorted({source for each in plans for source in each.settings.sources.values()})
        search_id = id_of(
            [spec.config_id, spec.recipe, budget, written, seeds[0], rules.method, *waves, *code]
        )
        search = Search(search_id, seeds[0], spec.changes | written, method=rules.method, seeds=tuple(seeds))
        return replace(spec, seed=seeds[0], published=None, search=search)

    def try_edges(self, build: Callable[[RunSpec], None]) -> None:
        """Build each model at the space's edges. If those work, the trials' very likely do."""
        built = set()
        for point in chain(self.space.along_axes(), self.space.corners()):
            spec = self.space.plan(point)
            if (shape := id_of(replace(spec.settings, optim=OptimSettings()))) not in built:
                built.add(shape)
                try:
                    build(spec)
                except InputError as error:
                    raise self.space.blamed(error, point) from error

    def trials(self, outline: RunSpec, runs_dir: Path) -> list[RunSpec]:
        """Every wave up to the first that is not over."""
        trials: list[RunSpec] = []
        wave = self.rules.wave if self.rules.learns else self.count
        for start in range(0, self.count, wave):
            if not all(is_settled(spec, runs_dir) for spec in trials[-wave:]):
                break
            for number in range(start + 1, min(start + wave, self.count) + 1):
                if (key := (outline.run_id, number)) not in self._known:
                    self._known[key] = self._trial(outline, trials[:start], trials[start:], runs_dir)
                if (trial := self._known[key]) is None:
                    return trials
                trials.append(trial)
        return trials

    def _trial(
        self, outline: RunSpec, earlier: list[RunSpec], beside: list[RunSpec], runs_dir: Path
    ) -> RunSpec | None:
        """None where every point that is left has settings that do not go together."""
        assert outline.search is not None
        number = len(earlier) + len(beside) + 1
        folder = RunFolder.of(replace(outline, search=replace(outline.search, trial=number)), runs_dir)
        folders = [RunFolder.of(spec, runs_dir) for spec in earlier]
        stop_after = None if folder.finished else self.rules.stop_after
        bars = median_bars(folders, stop_after) if stop_after else {}
        if folder.finished or folder.info_file.exists():  # so another version of Optuna changes nothing
            return self._spec(outline, number, folder.record().spec.candidate, bars)

        from gnnkit.experiment.tuning.drawing import Told, draws

        told: list[Told] = []
        if self.rules.method == "tpe":
            for spec, each in zip(earlier, folders, strict=True):
                told.append((spec.candidate, badness(each.result()) if each.finished else math.inf))
            told += [(spec.candidate, None) for spec in beside]
        seed = derive_seed(outline.seed, "trial", outline.fold, number)
        drawn = draws(self.space.axes, seed, told, self.space.usual if number == 1 else None)
        every = {key: axis.every or () for key, axis in self.space.axes.items()}
        tried = {repr(spec.candidate) for spec in (*earlier, *beside)}
        for point in chain(islice(drawn, _MOST_DRAWS), each_point(every)):
            with suppress(InputError):
                if repr(point) not in tried:
                    return self._spec(outline, number, point, bars)
        return None

    def _spec(self, outline: RunSpec, number: int, point: Point, bars: dict[int, float]) -> RunSpec:
        assert outline.search is not None
        planned, search = (
            self.space.plan(point),
            replace(outline.search, trial=number, point=point, bars=bars),
        )
        return replace(outline, settings=planned.settings, changes=planned.changes, search=search)


def median_bars(earlier: Sequence[RunFolder], first_epoch: int) -> dict[int, float]:
    """At `first_epoch` and its doublings: the median best score so far of the trials not stopped."""
    ended = [(folder, folder.result()) for folder in earlier if folder.finished]
    curves = [
        [epoch.val_for_choice for epoch in folder.history()] or [result.val_for_choice]
        for folder, result in ended
        if result.stopped_by != STOPPED_BY_SEARCH
    ]
    bars, epoch = {}, first_epoch
    while epoch < max(map(len, curves), default=0):
        bars[epoch] = median(best_by(ended[0][1])(curve[:epoch]) for curve in curves)
        epoch *= 2
    return bars
