"""Derived arrays beside a dataset: one HDF5 file for each run of graphs, followed by its SHA-256.

The checksum also covers what the arrays were computed from, so a misplaced file counts as damaged.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import filelock

from gnnkit.core.errors import InputError
from gnnkit.core.files import LOCK_NAME, write_bytes
from gnnkit.core.ids import canonical_json
from gnnkit.core.progress import log
from gnnkit.data import shards
from gnnkit.data.records import Array

_CHECKSUM_BYTES = 32


class Unwritable(Exception):
    """The dataset's folder is read-only, or its disk is full."""


@cache
def warn_of_unwritable(request: str, folder: Path) -> None:
    log.warning("%s cannot be stored in %s, so it is computed anew", request, folder)


@dataclass(frozen=True)
class SideFolder:
    path: Path
    origin: Sequence[object]

    def read(self, graphs: range) -> dict[str, Array] | None:
        try:
            stored = self._file(graphs).read_bytes()
        except OSError:
            return None
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if checksum != self._checksum(content, graphs):
            return None
        with shards.opened(content, self._file(graphs)) as file:
            return {name: file[name][()] for name in file}

    def write(self, graphs: range, arrays: Mapping[str, Array]) -> None:
        """For graphs that `read` did not find."""
        path, content = self._file(graphs), shards.encode_arrays(dict(arrays))
        if path.exists():
            log.warning("%s is damaged, so it is computed again", path)
        try:
            write_bytes(path, content + self._checksum(content, graphs))
        except InputError as error:
            raise Unwritable from error

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait for any process that is computing here. Writes are atomic, so the lock only saves work."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Unwritable from error
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                held.enter_context(filelock.FileLock(self.path / LOCK_NAME))
            yield

    def _file(self, graphs: range) -> Path:
        return self.path / f"{graphs.start:09}-{graphs.stop:09}.h5"

    def _checksum(self, content: bytes, graphs: range) -> bytes:
        return hashlib.sha256(canonical_json([*self.origin, graphs.start, graphs.stop]) + content).digest()
