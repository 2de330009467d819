"""The runs that a report stands on: each finished one once, and the others by name."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.folders import PathLike
from gnnkit.core.runs import RunFolder, RunInfo, Which, find_runs, runs_below
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment.protocols import Finished
from gnnkit.experiment.records import MARKER, RecordFile, find_records


@dataclass(frozen=True)
class Runs:
    finished: list[Finished]
    unfinished: list[tuple[RunFolder, RunInfo]]
    repeats: list[tuple[RunFolder, RunFolder]]  # (counted, left out): one run, trained twice to other scores
    lacking_history: list[RunFolder]  # finished, but under a protocol that reads its scores from there

    @property
    def all(self) -> list[tuple[RunFolder, RunInfo]]:
        return [*self.unfinished, *self.finished]


def load_runs(paths: Iterable[PathLike], score: Which) -> Runs:
    finished: dict[str, Finished] = {}
    unfinished, repeats = [], []
    for folder in _runs_and_records(paths):
        if not folder.finished:
            unfinished.append((folder, folder.info()))
            continue
        result = folder.result()
        home, counted = finished.setdefault(result.run_id, (folder, result))
        if (counted.test, counted.test_last_epoch) != (result.test, result.test_last_epoch):
            repeats.append((home, folder))
        elif (
            folder is not home
            and not _has_curve(home)
            and (_has_curve(folder) or isinstance(home, RecordFile))
        ):
            finished[result.run_id] = folder, result
    usable, lacking_history = [], []
    for folder, result in finished.values():
        needs_history = result.spec.protocol == BEST_AVERAGED_EPOCH and score == "best"
        if needs_history and not _has_curve(folder):
            lacking_history.append(folder)
        else:
            usable.append((folder, result))
    return Runs(usable, unfinished, repeats, lacking_history)


def _runs_and_records(paths: Iterable[PathLike]) -> list[RunFolder]:
    """Runs come first, since they hold more than their records."""
    runs: list[RunFolder] = []
    records: list[RunFolder] = []
    for path in map(Path, paths):
        found = list(find_records(path))
        holds_records = found or (path / MARKER).is_file()
        runs += map(RunFolder, runs_below(path)) if holds_records else find_runs([path])
        records += found
    once: dict[Path, RunFolder] = {}
    for each in (*runs, *records):
        once.setdefault(each.path.resolve(), each)
    return list(once.values())


def _has_curve(run: RunFolder) -> bool:
    return bool(run.read().curve) if isinstance(run, RecordFile) else run.history_file.exists()
