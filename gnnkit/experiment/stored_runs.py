"""Lists stored runs and removes them. It needs no torch."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from gnnkit.core.errors import InputError
from gnnkit.core.files import LOCK_NAME, sole_writer
from gnnkit.core.folders import PathLike
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, RunResult, runs_below
from gnnkit.plugins.kept import why_stale

State = Literal["finished", "running", "failed", "stopped"]


@dataclass(frozen=True)
class StoredRun:
    path: Path
    model: str
    dataset: str
    seed: int
    fold: int
    state: State
    tag: str | None
    started: str  # ISO 8601, in UTC
    stale: bool
    why_stale: str | None
    epochs: int  # so far
    metric: str
    val: float | None  # once it is finished
    changes: dict[str, object]


def list_runs(folders: Iterable[PathLike]) -> list[StoredRun]:
    """The oldest first. One that cannot be read is left out, with a warning."""
    found = []
    for path in dict.fromkeys(run for folder in folders for run in runs_below(Path(folder))):
        try:
            found.append(describe_run(RunFolder(path)))
        except InputError as error:
            log.warning("%s", error)
    return sorted(found, key=lambda run: run.started)


def describe_run(run: RunFolder) -> StoredRun:
    info, reason = run.record(), why_stale(run)
    spec, result = info.spec, info if isinstance(info, RunResult) else None
    return StoredRun(
        run.path,
        spec.model.name,
        spec.dataset.name,
        spec.seed,
        spec.fold,
        _state(run),
        run.tag(),
        info.started or _written(run),
        reason is not None,
        reason,
        result.epochs if result else len(run.history()),
        info.metric,
        result.val if result else None,
        spec.changes,
    )


def _state(run: RunFolder) -> State:
    if run.finished:
        return "finished"
    return "running" if run.running else "failed" if run.failure() else "stopped"


def _written(run: RunFolder) -> str:
    """gnnkit 0.1.0 noted no time, but wrote `run.json` at the start."""
    path = run.info_file if run.info_file.exists() else run.result_file
    return datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds")


def spent_runs(folders: Iterable[PathLike], *, stale: bool, failed: bool) -> list[StoredRun]:
    """The stale or the failed ones; never one that is being trained."""
    runs = [run for run in list_runs(folders) if not RunFolder(run.path).running]
    return [run for run in runs if (stale and run.stale) or (failed and run.state == "failed")]


def remove_run(path: Path, roots: Sequence[Path]) -> None:
    """Only what gnnkit wrote goes, and then each folder that this leaves empty, up to `roots`."""
    run = RunFolder(path)
    with sole_writer(path):
        # In this order, a removal that is cut short leaves a run that can be listed, and trained afresh.
        files = [run.result_file, run.history_file, run.checkpoint_file("best"), run.checkpoint_file("last")]
        for file in (*files, run.source_index, run.tag_file, run.failure_file, run.info_file):
            file.unlink(missing_ok=True)
        for text in run.source_folder.glob("*.txt"):
            text.unlink()
        with suppress(OSError):
            run.source_folder.rmdir()
    (path / LOCK_NAME).unlink(missing_ok=True)
    if any(path.iterdir()):
        log.warning("%s is kept for the files in it that gnnkit did not write", path)
    with suppress(OSError):
        for folder in (path, *path.parents):
            if folder in roots:
                break
            folder.rmdir()
