"""A run's history as a TensorBoard log."""

import io
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import describe_os_error, read_bytes, write_bytes
from gnnkit.core.folders import PathLike
from gnnkit.core.runs import Epoch, RunFolder, RunInfo

# One fixed name, so that a resumed run and a report go on with a log instead of doubling its curves.
_FILE_NAME = "events.out.tfevents.gnnkit"


def logs_folder(folder: PathLike) -> Path:
    """Refuses what could not work, before anything trains. A worker may have another working folder."""
    if find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs a package: pip install tensorboard")
    path = Path(folder).expanduser()
    if not next(each for each in (path, *path.absolute().parents) if each.exists()).is_dir():
        raise InputError("--tensorboard needs a folder, and a file is in its way", path=path)
    return path.absolute()


class CurveLog:
    """Laid out like the runs folder. It grows in place, since TensorBoard keeps the file open."""

    def __init__(self, folder: Path, info: RunInfo) -> None:
        self._path, self._info = RunFolder.of(info.spec, folder).path / _FILE_NAME, info
        self._epochs = 0

    def update(self, history: Sequence[Epoch]) -> None:
        new = self._events(history)
        if self._epochs:
            self._append(new)
        elif self._path.exists() and new.startswith(old := read_bytes(self._path)):
            self._append(new[len(old) :])  # which also mends a record that a kill cut short
        else:
            write_bytes(self._path, new)
        self._epochs = len(history)

    def _append(self, content: bytes) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(content)
        except OSError as error:
            raise InputError(f"cannot write: {describe_os_error(error)}", path=self._path) from error

    def _events(self, history: Sequence[Epoch]) -> bytes:
        """Those that are not written yet."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        content = io.BytesIO()
        writer = RecordWriter(content)
        if not self._epochs:
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for epoch, ended in self._info.timed(history)[self._epochs :]:
            event = Event(step=epoch.epoch, wall_time=ended)
            for tag, value in epoch.curves(self._info.metric).items():
                event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
        return content.getvalue()
