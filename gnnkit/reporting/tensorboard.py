"""The runs' histories as TensorBoard logs."""

import io
from itertools import accumulate
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import write_bytes
from gnnkit.core.progress import log
from gnnkit.core.runs import Epoch, RunFolder
from gnnkit.reporting.runs import Runs

# One fixed name, so that writing again replaces a log instead of doubling its curves.
_FILE_NAME = "events.out.tfevents.gnnkit"


def write_logs(runs: Runs, folder: Path) -> None:
    """A log for each run with a history, finished or not, laid out like the runs folder."""
    sources = {info.run_id: (run, info) for run, info in runs.all}
    written = 0
    for run, info in sources.values():
        if history := run.history():
            write_bytes(RunFolder.of(info.spec, folder).path / _FILE_NAME, _events(history, info.metric))
            written += 1
    if not written:
        raise InputError("no run has a history.json, so there is nothing to log", path=folder)
    log.info("Wrote TensorBoard logs for %d of %d runs to %s", written, len(sources), folder)


def _events(history: list[Epoch], metric: str) -> bytes:
    try:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError as error:
        raise InputError("--tensorboard needs a package: pip install tensorboard") from error

    content = io.BytesIO()
    writer = RecordWriter(content)
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for epoch, elapsed in zip(history, accumulate(each.seconds for each in history), strict=True):
        event = Event(step=epoch.epoch, wall_time=elapsed)
        scalars = {
            "loss/train": epoch.train_loss,
            "loss/val": epoch.val_loss,
            **{f"auxiliary/{name}": value for name, value in epoch.auxiliary.items()},
            f"{metric}/val": epoch.val,
            "lr": epoch.lr,
            "seconds": epoch.seconds,
        }
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        writer.write(event.SerializeToString())
    return content.getvalue()
