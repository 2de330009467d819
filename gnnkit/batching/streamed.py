"""Graphs that stay on disk, and are read a batch at a time.

A shuffled batch touches nearly every shard, and a compressed shard can only be read whole. So the shards
are unpacked once, one at a time, into nameless scratch files from which any graph is one read a column.
"""

import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from gnnkit.batching.batch import Batch
from gnnkit.batching.whole import Resident
from gnnkit.core.errors import InputError
from gnnkit.core.files import describe_os_error
from gnnkit.core.spec import Backend
from gnnkit.data.columns import offsets_of
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, Level, Schema


class _Column:
    """An array in a scratch file, which vanishes with the process however that ends."""

    def __init__(self, folder: Path, like: Array) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._dtype, self._shape = like.dtype, like.shape[1:]
        self._row_bytes = like.itemsize * int(np.prod(self._shape))

    def append(self, values: Array) -> None:
        self._file.write(values.astype(self._dtype, casting="safe", copy=False).tobytes())
        self._file.flush()

    def read(self, starts: Array, offsets: Array) -> Array:
        """The runs of rows that begin at `starts`, laid end to end at `offsets`."""
        out = np.empty((offsets[-1], *self._shape), self._dtype)
        target, ends = out.reshape(-1).view(np.uint8).data, (offsets * self._row_bytes).tolist()
        for start, begin, end in zip((starts * self._row_bytes).tolist(), ends, ends[1:], strict=False):
            self._file.seek(start)
            self._file.readinto(target[begin:end])
        return out


class Streamed:
    """The graphs `indices` of a dataset, numbered in that order. `prepare` scales what `read` loads."""

    def __init__(
        self,
        dataset: Dataset,
        indices: Array,
        read: Callable[[Array], GraphColumns],
        prepare: Callable[[GraphColumns], GraphColumns],
        schema: Schema,
        device: torch.device,
        backend: Backend,
    ) -> None:
        self.schema, self.device, self.backend, self._prepare = schema, device, backend, prepare
        counts = {
            "node": dataset.node_counts,
            "edge": dataset.edge_counts,
            "graph": np.ones(len(dataset), int),
        }
        stored = np.sort(indices)
        places = np.searchsorted(stored, indices)
        self.offsets: dict[Level, Array] = {level: offsets_of(counts[level][indices]) for level in LEVELS}
        self._starts = {level: offsets_of(counts[level][stored])[places] for level in LEVELS}
        self._columns: dict[tuple[Level, str, str], _Column] = {}
        folder = _scratch_folder(dataset)
        for piece in np.split(stored, np.searchsorted(stored, [each.stop for each in dataset.shard_ranges])):
            if len(piece):
                self._append(read(piece), folder)

    def __len__(self) -> int:
        return len(self.offsets["graph"]) - 1

    def _append(self, graphs: GraphColumns, folder: Path) -> None:
        arrays: dict[tuple[Level, str, str], Array] = {
            ("edge", "end", "src"): graphs.src,
            ("edge", "end", "dst"): graphs.dst,
        }
        for field in self.schema.fields:
            if field.role != "extra":
                arrays[field.level, "field", field.name] = graphs.fields(field.level)[field.name]
        try:
            for key, values in arrays.items():
                if key not in self._columns:
                    self._columns[key] = _Column(folder, values)
                self._columns[key].append(values)
        except OSError as error:
            cause = (
                f"cannot unpack the shards here: {describe_os_error(error)}. Name another folder in TMPDIR"
            )
            raise InputError(cause, path=folder) from error

    def read(self, members: Array) -> GraphColumns:
        offsets = {
            level: offsets_of(each[members + 1] - each[members]) for level, each in self.offsets.items()
        }
        ends: dict[str, Array] = {}
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        for (level, kind, name), column in self._columns.items():
            home = ends if kind == "end" else fields[level]
            home[name] = column.read(self._starts[level][members], offsets[level])
        return GraphColumns(offsets["node"], offsets["edge"], ends["src"], ends["dst"], *fields.values())

    def gather(self, members: Array) -> Batch:
        held = Resident(self._prepare(self.read(members)), self.schema, self.device, self.backend)
        return held.gather(np.arange(len(members)))


def _scratch_folder(dataset: Dataset) -> Path:
    """Beside the data unless TMPDIR is set, since the system's own folder is often in memory."""
    beside = "TMPDIR" not in os.environ and os.access(dataset.path, os.W_OK)
    return dataset.path if beside else Path(tempfile.gettempdir())
