"""The runs that a report stands on: each finished one once, and the others by name."""

from collections.abc import Iterable
from dataclasses import dataclass

from gnnkit.core.folders import PathLike
from gnnkit.core.runs import RunFolder, RunRecord, Which, find_runs
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment.protocols import Finished


@dataclass(frozen=True)
class Runs:
    finished: list[Finished]
    unfinished: list[tuple[RunFolder, RunRecord]]
    repeats: list[tuple[RunFolder, RunFolder]]  # (counted, left out): one run, trained twice to other scores
    lacking_history: list[RunFolder]  # finished, but under a protocol that reads its scores from there

    @property
    def all(self) -> list[tuple[RunFolder, RunRecord]]:
        return [*self.unfinished, *self.finished]


def load_runs(paths: Iterable[PathLike], score: Which) -> Runs:
    finished: dict[str, Finished] = {}
    unfinished, repeats = [], []
    for folder in find_runs(paths):
        if not folder.finished:
            unfinished.append((folder, folder.record()))
            continue
        result = folder.result()
        home, counted = finished.setdefault(result.run_id, (folder, result))
        if (counted.test, counted.test_last_epoch) != (result.test, result.test_last_epoch):
            repeats.append((home, folder))
        elif folder is not home and not home.history_file.exists():
            finished[result.run_id] = folder, result
    usable, lacking_history = [], []
    for folder, result in finished.values():
        needs_history = result.spec.protocol == BEST_AVERAGED_EPOCH and score == "best"
        if needs_history and not folder.history_file.exists():
            lacking_history.append(folder)
        else:
            usable.append((folder, result))
    return Runs(usable, unfinished, repeats, lacking_history)
