"""A dataset under construction: pieces that any process may add, and their assembly into shards.

A piece is a shard of the graphs `start` to `stop`. Its name holds that range and its checksum, so
the folder alone says what is done, and writers on several machines need no other agreement.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gnnkit.core.errors import GnnkitError
from gnnkit.core.files import read_bytes, write_bytes
from gnnkit.data import shards
from gnnkit.data.columns import concatenate, join
from gnnkit.data.manifest import Shard, StoredFile
from gnnkit.data.records import Array, GraphColumns, GraphRecord, Split
from gnnkit.data.schema import Schema
from gnnkit.data.splits import check_splits

_PIECE = re.compile(r"(\d+)-(\d+)\.([0-9a-f]{64})\.h5")
_LARGE_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Piece:
    graphs: range
    path: Path
    sha256: str


@dataclass(frozen=True)
class Assembly:
    """A dataset's files, complete but for the manifest."""

    folder: Path
    content_id: str
    node_counts: Array
    edge_counts: Array
    sizes: StoredFile
    splits: StoredFile
    shards: list[Shard]


@dataclass(frozen=True)
class Staging:
    folder: Path
    schema: Schema

    def add(self, start: int, records: Iterable[GraphRecord]) -> int:
        """Store the records as the graphs from `start` on, and return how many they were."""
        return self.add_columns(start, concatenate(records, self.schema, first=start))

    def add_columns(self, start: int, columns: GraphColumns) -> int:
        if len(columns):
            content = shards.encode_shard(columns, self.schema)
            name = f"{start:09}-{start + len(columns):09}.{shards.checksum(content)}.h5"
            write_bytes(self.folder / name, content)
        return len(columns)

    def pieces(self) -> list[Piece]:
        """The stored pieces in order. Of two that overlap, the later is left out."""
        found: list[Piece] = []
        for path in sorted(self.folder.glob("*.h5")):
            match = _PIECE.fullmatch(path.name)
            if match and (not found or int(match[1]) >= found[-1].graphs.stop):
                found.append(Piece(range(int(match[1]), int(match[2])), path, match[3]))
        return found

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def discard_damaged(self) -> None:
        for piece in self.pieces():
            if shards.checksum(read_bytes(piece.path)) != piece.sha256:
                piece.path.unlink()

    def missing(self, total: int, size: int) -> list[range]:
        """The work left, as ranges of at most `size` graphs."""
        left: list[range] = []
        position = 0
        for done in [*(piece.graphs for piece in self.pieces()), range(total, total)]:
            left += [range(at, min(at + size, done.start)) for at in range(position, done.start, size)]
            position = done.stop
        return left

    def assemble(self, total: int, shard_size: int, splits: Sequence[Split]) -> Assembly:
        """Build the dataset's files beside the pieces, which stay, so that a kill here loses nothing."""
        if gaps := self.missing(total, total):
            raise GnnkitError(f"graph {gaps[0].start} is missing from {self.folder}; run the command again")
        folder = self.folder / "assembly" / "dataset"
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
        digest, stored, nodes, edges = hashlib.sha256(), [], [], []
        for number, group in enumerate(_grouped(self.pieces(), shard_size)):
            path = folder / f"shard-{number:05}.h5"
            content = self._write_shard(group, path)
            with shards.opened(content, path) as file:
                digest.update(file["digests"][()].tobytes())
                nodes.append(np.diff(file["node_offsets"][()].astype(np.int64)))
                edges.append(np.diff(file["edge_offsets"][()].astype(np.int64)))
            stored.append(Shard(path.name, len(content), shards.checksum(content), len(nodes[-1])))
        node_counts, edge_counts = np.concatenate(nodes), np.concatenate(edges)
        check_splits(splits, {"graph": total, "node": node_counts.sum(), "edge": edge_counts.sum()})
        return Assembly(
            folder,
            shards.content_id(self.schema, digest.hexdigest(), splits),
            node_counts,
            edge_counts,
            _write_arrays(folder / "sizes.h5", {"node_counts": node_counts, "edge_counts": edge_counts}),
            _write_arrays(folder / "splits.h5", shards.split_arrays(splits)),
            stored,
        )

    def read_back(self, assembly: Assembly) -> Iterator[GraphColumns]:
        for shard in assembly.shards:
            path = assembly.folder / shard.file
            yield shards.decode_shard(read_bytes(path), self.schema, path)

    def _write_shard(self, group: list[Piece], path: Path) -> bytes:
        if len(group) > 1:
            pieces = [shards.decode_shard(_checked(piece), self.schema, piece.path) for piece in group]
            content = shards.encode_shard(join(pieces), self.schema)
            write_bytes(path, content)
            return content
        content = _checked(group[0])
        try:
            os.link(group[0].path, path)
        except OSError:  # a file system without hard links
            write_bytes(path, content)
        return content


def _checked(piece: Piece) -> bytes:
    content = read_bytes(piece.path)
    if shards.checksum(content) != piece.sha256:
        raise GnnkitError(f"{piece.path} changed after it was written; run the command again")
    return content


def _grouped(pieces: list[Piece], shard_size: int) -> Iterator[list[Piece]]:
    """Single graphs are gathered into shards. A longer piece is a shard as it stands."""
    group: list[Piece] = []
    for piece in pieces:
        if group and (len(piece.graphs) > 1 or len(group[0].graphs) > 1 or _is_full(group, shard_size)):
            yield group
            group = []
        group.append(piece)
    yield group


def _is_full(group: list[Piece], shard_size: int) -> bool:
    return len(group) >= shard_size or group[-1].path.stat().st_size > _LARGE_PIECE_BYTES


def _write_arrays(path: Path, arrays: dict[str, Array]) -> StoredFile:
    content = shards.encode_arrays(arrays)
    write_bytes(path, content)
    return StoredFile(path.name, len(content), shards.checksum(content))
