"""The runs that a report stands on: each finished one once, and the others by name."""

from collections.abc import Iterable
from dataclasses import dataclass

from gnnkit.core.folders import PathLike
from gnnkit.core.runs import RunFolder, RunResult, find_runs


@dataclass(frozen=True)
class Runs:
    results: list[RunResult]
    folders: dict[str, RunFolder]  # by run id
    unfinished: list[RunFolder]
    repeats: list[tuple[RunFolder, RunFolder]]  # (counted, left out): one run, trained twice to other scores

    def folder(self, result: RunResult) -> RunFolder:
        return self.folders[result.run_id]


def load_runs(paths: Iterable[PathLike]) -> Runs:
    results: dict[str, RunResult] = {}
    folders: dict[str, RunFolder] = {}
    unfinished, repeats = [], []
    for folder in find_runs(paths):
        if not folder.finished:
            unfinished.append(folder)
            continue
        result = folder.result()
        counted = results.setdefault(result.run_id, result)
        folders.setdefault(result.run_id, folder)
        if (counted.test, counted.test_last_epoch) != (result.test, result.test_last_epoch):
            repeats.append((folders[result.run_id], folder))
    return Runs(list(results.values()), folders, unfinished, repeats)
