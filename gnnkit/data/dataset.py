"""A stored dataset, opened for reading."""

import hashlib
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_bytes, read_json
from gnnkit.core.ids import short
from gnnkit.data import shards
from gnnkit.data.columns import (
    array_dtype,
    checked_indices,
    layout_fault,
    offsets_at,
    offsets_of,
    record_at,
    row_level,
    rows_of,
    take,
)
from gnnkit.data.manifest import FORMAT_VERSION, MANIFEST, Manifest, StoredFile
from gnnkit.data.records import HELD_OUT, PARTS, Array, GraphColumns, GraphRecord, Split
from gnnkit.data.schema import LEVELS, Level

_REMEDY = "Generate the dataset again to repair it"


class Dataset:
    """Holds no open file, so it may be pickled or carried across a fork."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = manifest = read_json(path / MANIFEST, Manifest, format_version=FORMAT_VERSION)
        self.name, self.entry, self.standard = manifest.name, manifest.entry, manifest.standard
        self.content_id, self.schema = manifest.content_id, manifest.schema
        self.notes, self.folds = manifest.notes, manifest.folds
        self._starts = offsets_of([shard.graphs for shard in manifest.shards])
        if self._starts[-1] != manifest.graphs:
            cause = f"damaged file: its shards hold {self._starts[-1]} graphs, not {manifest.graphs}"
            raise InputError(cause, path=path / MANIFEST)
        self._verified: set[str] = set()
        self._is_its_id = False
        self._well_formed: set[int] = set()
        self._last_shard: tuple[int, GraphColumns] | None = None

    def __len__(self) -> int:
        return self.manifest.graphs

    def __repr__(self) -> str:
        return f"<Dataset {self.label}: {len(self)} graphs>"

    @property
    def label(self) -> str:
        """`name@ID`, which picks this very version."""
        return f"{self.name}@{short(self.content_id)}"

    @property
    def shard_ranges(self) -> list[range]:
        return [range(start, stop) for start, stop in pairwise(self._starts.tolist())]

    @property
    def node_counts(self) -> Array:
        return self._sizes[0]

    @property
    def edge_counts(self) -> Array:
        return self._sizes[1]

    @property
    def nbytes(self) -> int:
        """The size of the arrays that `read()` returns. Text counts as one pointer a string."""
        rows = {"node": self.manifest.nodes, "edge": self.manifest.edges, "graph": len(self)}
        structure = 2 * 8 * (len(self) + 1) + 2 * 4 * rows["edge"]
        return structure + sum(
            rows[row_level(field)] * math.prod(field.shape) * array_dtype(field).itemsize
            for field in self.schema.fields
        )

    def split(self, fold: int = 0) -> Split:
        if not 0 <= fold < self.folds:
            held = "only fold 0" if self.folds == 1 else f"folds 0 to {self.folds - 1}"
            raise InputError(f"{self.name} has {held}, not fold {fold}")
        ranked = HELD_OUT if self.schema.links else ()
        names = [f"{fold}/{part}" for part in PARTS] + [f"{fold}/{part}_negatives" for part in ranked]
        train, val, test, *negatives = self._arrays(self.manifest.splits, names)
        return Split(train, val, test, self.manifest.split_level, dict(zip(ranked, negatives, strict=True)))

    def graph(self, index: int) -> GraphRecord:
        """One graph, as read-only arrays. Its shard is kept, so a loop in order reads each shard once."""
        checked_indices([index], len(self))
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        if self._last_shard is None or self._last_shard[0] != number:
            columns = self._shard(number)
            for values in _arrays_in(columns):
                values.flags.writeable = False
            self._last_shard = number, columns
        return record_at(self._last_shard[1], index - self._starts[number], self.schema)

    def shards(self) -> Iterator[GraphColumns]:
        """Every graph in order, one shard at a time."""
        return map(self._shard, range(len(self.manifest.shards)))

    def read(self, indices: ArrayLike | None = None) -> GraphColumns:
        """The graphs `indices` in the order given, or all. Beside the result it holds one shard."""
        chosen = np.arange(len(self)) if indices is None else checked_indices(indices, len(self))
        result = self._allocate(chosen)
        offsets = {level: offsets_at(result, level) for level in LEVELS}
        homes = np.searchsorted(self._starts, chosen, "right") - 1
        for number in np.unique(homes):
            places = np.flatnonzero(homes == number)
            piece = take(self._shard(number), chosen[places] - self._starts[number])
            rows = {level: rows_of(offsets[level], places) for level in LEVELS}
            result.src[rows["edge"]], result.dst[rows["edge"]] = piece.src, piece.dst
            for field in self.schema.fields:
                values = piece.fields(field.level)[field.name]
                result.fields(field.level)[field.name][rows[row_level(field)]] = values
        return result

    def verify_once(self) -> None:
        """Before a score is tied to the content id: a shard's checksum says nothing of an edited manifest."""
        if not self._is_its_id:
            self.verify()

    def verify(self) -> None:
        """Reread every checksum, and check that the stored content id is that of the stored arrays."""
        self._verified.clear()
        self._well_formed.clear()
        self._content(self.manifest.sizes)
        digest = hashlib.sha256()
        for columns in self.shards():
            digest.update(shards.graph_digests(columns, self.schema).data)
        splits = [self.split(fold) for fold in range(self.folds)]
        if shards.content_id(self.schema, digest.hexdigest(), splits) != self.content_id:
            cause = f"altered: its content id is not that of its schema, graphs and splits. {_REMEDY}"
            raise InputError(cause, path=self.path / MANIFEST)
        self._is_its_id = True

    @cached_property
    def _sizes(self) -> list[Array]:
        return self._arrays(self.manifest.sizes, ["node_counts", "edge_counts"])

    def _allocate(self, chosen: Array) -> GraphColumns:
        nodes, edges = offsets_of(self.node_counts[chosen]), offsets_of(self.edge_counts[chosen])
        rows = {"node": nodes[-1], "edge": edges[-1], "graph": len(chosen)}
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        for field in self.schema.fields:
            shape = (rows[row_level(field)], *field.shape)
            fields[field.level][field.name] = np.empty(shape, array_dtype(field))
        src, dst = np.empty(edges[-1], np.int32), np.empty(edges[-1], np.int32)
        return GraphColumns(nodes, edges, src, dst, *fields.values())

    def _shard(self, number: int) -> GraphColumns:
        stored = self.manifest.shards[number]
        columns = shards.decode_shard(self._content(stored), self.schema, self.path / stored.file)
        if number in self._well_formed:
            return columns
        listed = [counts[self._starts[number] : self._starts[number + 1]] for counts in self._sizes]
        if not all(map(np.array_equal, map(np.diff, (columns.node_offsets, columns.edge_offsets)), listed)):
            cause = f"altered: {stored.file} does not hold the graphs it is listed for. {_REMEDY}"
            raise InputError(cause, path=self.path / MANIFEST)
        if fault := layout_fault(columns, self.schema):
            raise InputError(f"damaged file: {fault}. {_REMEDY}", path=self.path / stored.file)
        self._well_formed.add(number)
        return columns

    def _arrays(self, stored: StoredFile, names: list[str]) -> list[Array]:
        with shards.opened(self._content(stored), self.path / stored.file) as file:
            return [file[name][()].astype(np.int64) for name in names]

    def _content(self, stored: StoredFile) -> bytes:
        path = self.path / stored.file
        if not path.exists():
            raise InputError(f"the file is missing. {_REMEDY}", path=path)
        content = read_bytes(path)
        if len(content) != stored.bytes:
            fault = "truncated" if len(content) < stored.bytes else "altered"
            raise InputError(f"{fault}: {len(content)} bytes, not {stored.bytes}. {_REMEDY}", path=path)
        if stored.file not in self._verified:
            if shards.checksum(content) != stored.sha256:
                raise InputError(f"altered: its checksum is not the manifest's. {_REMEDY}", path=path)
            self._verified.add(stored.file)
        return content


def _arrays_in(columns: GraphColumns) -> list[Array]:
    return [columns.src, columns.dst, *(each for level in LEVELS for each in columns.fields(level).values())]
