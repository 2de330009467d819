"""Protocols: which runs come next, and which scores form a row of a table. It needs no torch.

A protocol keeps no state of its own. Everything follows from the planned specs and the run folders,
which is why each of them resumes.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from msgspec.structs import replace

from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunFolder, RunInfo, RunResult, Which
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, STOPPED_BY_SEARCH, RunSpec
from gnnkit.experiment.records import RecordFile, held_out_curve
from gnnkit.experiment.search import best_by, best_on_validation

T = TypeVar("T")

PROTOCOLS = ("fixed", "k-fold", "nested", BEST_AVERAGED_EPOCH)
FINAL_RUNS = 3

Finished = tuple[RunFolder, RunResult]


def next_specs(planned: Sequence[RunSpec], runs_dir: Path, tried: Collection[str] = ()) -> list[RunSpec]:
    """What is ready to run now; nothing, once the protocol is done.

    `tried` holds the run ids that the caller has already attempted, so that a failure ends its loop.
    """
    return [
        spec
        for spec in known_specs(planned, runs_dir)
        if spec.run_id not in tried and not is_settled(spec, runs_dir)
    ]


def known_specs(planned: Sequence[RunSpec], runs_dir: Path) -> list[RunSpec]:
    """The planned runs, then the final runs of each search whose winner is known."""
    finals = []
    for trials in _grouped((spec for spec in planned if spec.is_selection), _contest):
        if all(is_settled(spec, runs_dir) for spec in trials):
            finals += _final_specs(trials, runs_dir)
    return [*planned, *finals]


def is_settled(spec: RunSpec, runs_dir: Path) -> bool:
    return RunFolder.of(spec, runs_dir).finished or has_lost(spec, runs_dir)


def has_lost(spec: RunSpec, runs_dir: Path) -> bool:
    """It is a trial that failed by its own settings. A grid's candidate waits for more memory instead."""
    if spec.search is None or spec.search.final:
        return False
    folder = RunFolder.of(spec, runs_dir)
    return not folder.finished and (folder.diverged or (spec.search.is_drawn and folder.out_of_memory))


def undecided_folds(planned: Sequence[RunSpec], runs_dir: Path) -> list[str]:
    """A sentence for each search, or each fold of one, that can have no winner."""
    sentences = []
    for trials in _grouped((spec for spec in planned if spec.is_selection), _contest):
        if all(has_lost(spec, runs_dir) for spec in trials):
            first = trials[0]
            fold = f", seed {first.seed}, fold {first.fold}" if first.protocol == "nested" else ""
            drawn = first.search and first.search.is_drawn
            fate = "trial diverged or ran out of memory" if drawn else "candidate diverged"
            sentences.append(f"{first.model.name} on {first.dataset.name}{fold}: every {fate}")
    return sentences


def _contest(spec: RunSpec) -> Hashable:
    return spec.row_id, spec.seed, spec.fold


def _final_specs(trials: list[RunSpec], runs_dir: Path) -> list[RunSpec]:
    """Those of the best trial on validation. Of equals, a grid takes the later (Errica et al. 2020)."""
    folders = [RunFolder.of(spec, runs_dir) for spec in trials]
    results = [folder.result() if folder.finished else None for folder in folders]
    ended = [
        (spec, [result])
        for spec, result in zip(trials, results, strict=True)
        if result is not None and result.stopped_by != STOPPED_BY_SEARCH
    ]
    if not ended:
        return []
    assert trials[0].search is not None
    winner = best_on_validation(ended, ties="first" if trials[0].search.is_drawn else "last")[0]
    assert winner.search is not None
    vals = tuple(None if result is None else result.val for result in results)
    search = replace(winner.search, final=True, trials=len(trials), vals=vals, bars={})
    return [
        replace(winner, seed=own, search=replace(search, seed=seed))
        for seed in search.seeds or [search.seed]
        for own in final_seeds(seed, winner.protocol)
    ]


def final_seeds(seed: int, protocol: str) -> list[int]:
    """Those of the winner's runs that stand for one of the user's."""
    return [10 * seed + k for k in range(1, FINAL_RUNS + 1)] if protocol == "nested" else [seed]


@dataclass(frozen=True)
class Group:
    """The runs behind one row of a table. With no `scores` yet, it is no row but worth a warning."""

    info: RunInfo  # of any one of its runs: the dataset, model, metric and protocol are shared
    runs: list[Finished]  # those that `scores` rest on
    scores: list[float]  # one for each seed, or each seed and fold
    expected: int  # how many scores there will be when every run is finished
    optimistic: bool  # the held-out scores themselves chose the epoch

    @property
    def changes(self) -> dict[str, Any]:
        """In a nested row, a setting that was searched over has its list of values, or its range."""
        spec = self.info.spec
        return spec.search.changes if spec.search and spec.protocol == "nested" else spec.changes

    @property
    def trials(self) -> int:
        """How many settings were tried for this row; under nested, in each fold."""
        spec = self.info.spec
        if spec.search is None:
            return 1
        lists = (spec.search.changes[key] for key in spec.candidate)
        return spec.search.trials or prod(map(len, lists))  # older runs store only their grid

    @property
    def params(self) -> int:
        """The mean, where folds chose candidates of different sizes."""
        return round(fmean(result.params for _, result in self.runs)) if self.runs else self.info.params


def group_runs(runs: Iterable[tuple[RunFolder, RunInfo]], score: Which = "best") -> list[Group]:
    """Each run comes with its `RunResult`; or, if unfinished, its `RunInfo`, and is then only expected."""
    distinct: dict[str, tuple[RunFolder, RunInfo]] = {}
    for folder, info in runs:
        if info.run_id not in distinct or isinstance(info, RunResult):
            distinct[info.run_id] = folder, info
    return [_group(each, score) for each in _grouped(distinct.values(), lambda run: run[1].spec.row_id)]


def _group(runs: list[tuple[RunFolder, RunInfo]], score: Which) -> Group:
    def test(run: Finished) -> float:
        return run[1].test_at(score)

    info = runs[0][1]
    finished = [(f, r) for f, r in runs if isinstance(r, RunResult) and not r.spec.is_selection]
    # A search that was given more trials may have left the final runs of an earlier winner.
    most = max((_trials(result.spec) for _, result in finished), default=0)
    finished = [run for run in finished if _trials(run[1].spec) in (0, most)]
    finished.sort(key=lambda run: _place(run[1].spec))
    optimistic = info.spec.protocol == BEST_AVERAGED_EPOCH and score == "best"
    if info.spec.search and info.spec.protocol == "nested":
        folds = [f for f in _grouped(finished, lambda run: _place(run[1].spec)) if len(f) == FINAL_RUNS]
        finished = [run for fold in folds for run in fold]
        scores = [fmean(map(test, fold)) for fold in folds]
    elif optimistic:
        seeds = _grouped(finished, lambda run: run[1].spec.seed)
        scores = [value for folds in seeds for value in _at_best_averaged_epoch(folds)]
    else:
        scores = list(map(test, finished))
    places = {_place(each.spec) for _, each in runs}
    expected = max(len({seed for seed, _ in places}) * info.spec.folds, len(places))
    return Group(finished[0][1] if finished else info, finished, scores, expected, optimistic)


def _trials(spec: RunSpec) -> int:
    return spec.search.trials if spec.search else 0


def _place(spec: RunSpec) -> tuple[int, int]:
    return spec.search.seed if spec.search else spec.seed, spec.fold


def _at_best_averaged_epoch(folds: list[Finished]) -> tuple[float, ...]:
    """Each fold's held-out score at the first epoch where their mean is best (Xu et al. 2019)."""
    curves = []
    for folder, result in folds:
        curves.append(held_out_curve(folder))
        if len(curves[-1]) != result.epochs:
            cause = f"it holds {len(curves[-1])} epochs, but {BEST_AVERAGED_EPOCH} needs all {result.epochs}"
            raise InputError(
                cause, path=folder.path if isinstance(folder, RecordFile) else folder.history_file
            )
    return best_by(folds[0][1])(zip(*curves, strict=True), key=fmean)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
