"""A feature's values beside a dataset: one HDF5 file for each shard, followed by its SHA-256.

The checksum also covers what the values were computed from, so a misplaced file counts as damaged.
"""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import filelock
import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import InputError
from gnnkit.core.files import LOCK_NAME, write_bytes
from gnnkit.core.ids import canonical_json
from gnnkit.core.progress import log, track
from gnnkit.data import shards
from gnnkit.data.columns import checked_indices, offsets_at, offsets_of, rows_of
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.features.feature import Feature

_CHECKSUM_BYTES = 32


class _Unwritable(Exception):
    """The dataset's folder is read-only, or its disk is full."""


@cache
def _warn_once(request: str, folder: Path) -> None:
    log.warning("%s cannot be stored in %s, so it is computed anew", request, folder)


@dataclass(frozen=True)
class SideFiles:
    dataset: Dataset
    feature: Feature

    @property
    def folder(self) -> Path:
        name = f"{self.feature.request.replace(':', '-')}.v{self.feature.version}"
        return self.dataset.path / "features" / name

    def values_for(self, graphs: GraphColumns, indices: ArrayLike | None) -> Array:
        count = len(self.dataset)
        try:
            return self._gather(
                graphs, np.arange(count) if indices is None else checked_indices(indices, count)
            )
        except _Unwritable:
            _warn_once(self.feature.request, self.dataset.path)
            return self.feature.values(graphs)

    def _gather(self, graphs: GraphColumns, chosen: Array) -> Array:
        dataset, level = self.dataset, self.feature.field.level
        offsets, ranges = offsets_at(graphs, level), dataset.shard_ranges
        rows = {"node": dataset.node_counts, "edge": dataset.edge_counts, "graph": np.ones(len(dataset), int)}
        result = np.empty((offsets[-1], *self.feature.field.shape), self.feature.field.dtype)
        homes = np.searchsorted([shard.stop for shard in ranges], chosen, "right")
        needed = np.unique(homes)
        with track(self.feature.request, len(needed)) as tracker:
            for number in needed:
                shard, places = ranges[number], np.flatnonzero(homes == number)
                within = rows_of(
                    offsets_of(rows[level][shard.start : shard.stop]), chosen[places] - shard.start
                )
                result[rows_of(offsets, places)] = self._values(shard)[within]
                tracker.advance()
        return result

    def _values(self, shard: range) -> Array:
        path = self.folder / f"{shard.start:09}-{shard.stop:09}.h5"
        if (values := self._read(path, shard)) is not None:
            return values
        with self._turn():
            if (values := self._read(path, shard)) is not None:
                return values
            if path.exists():
                log.warning("%s is damaged, so it is computed again", path)
            values = self.feature.values(self.dataset.read(np.arange(shard.start, shard.stop)))
            content = shards.encode_arrays({"values": values})
            try:
                write_bytes(path, content + self._checksum(content, shard))
            except InputError as error:
                raise _Unwritable from error
        return values

    def _read(self, path: Path, shard: range) -> Array | None:
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if checksum != self._checksum(content, shard):
            return None
        with shards.opened(content, path) as file:
            return file["values"][()]

    def _checksum(self, content: bytes, shard: range) -> bytes:
        origin = [
            self.dataset.content_id,
            self.feature.request,
            self.feature.version,
            shard.start,
            shard.stop,
        ]
        return hashlib.sha256(canonical_json(origin) + content).digest()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Wait for any process that is computing here. Writes are atomic, so the lock only saves work."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _Unwritable from error
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                held.enter_context(filelock.FileLock(self.folder / LOCK_NAME))
            yield
