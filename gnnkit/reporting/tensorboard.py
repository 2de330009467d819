"""The stored runs' histories as TensorBoard logs."""

from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.files.tensorboard import CurveLog, logs_folder
from gnnkit.reporting.runs import Runs


def write_logs(runs: Runs, folder: Path) -> None:
    """A log for each run with a history, finished or not."""
    sources = {info.run_id: (run, info) for run, info in runs.all}
    logs, written = logs_folder(folder), 0
    for run, info in sources.values():
        if history := run.history():
            CurveLog(logs, info).update(history)
            written += 1
    if not written:
        raise InputError("no run has a history.json, so there is nothing to log", path=folder)
    log.info("Wrote TensorBoard logs for %d of %d runs to %s", written, len(sources), folder)
