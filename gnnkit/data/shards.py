"""Graphs and splits as HDF5 bytes, and the hashes that a content id is made of.

Files are built and parsed in memory. So HDF5 takes no lock, no handle can cross a fork, and what is
parsed is what was checksummed.
"""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.ids import id_of
from gnnkit.data.columns import offsets_at, row_level
from gnnkit.data.records import PARTS, Array, GraphColumns, Split
from gnnkit.data.schema import LEVELS, Field, Level, Schema

_CHUNK_BYTES = 1 << 18


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encode_arrays(arrays: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for name, values in arrays.items():
            values = _narrowed(values)
            if not values.size:
                file.create_dataset(name, data=values)
                continue
            rows = min(len(values), max(1, _CHUNK_BYTES // (values.nbytes // len(values))))
            file.create_dataset(
                name,
                data=values,
                chunks=(rows, *values.shape[1:]),
                compression="gzip",
                compression_opts=1,
                shuffle=values.itemsize > 1,
                fletcher32=True,
            )
    return buffer.getvalue()


def _narrowed(values: Array) -> Array:
    """Whole numbers in the smallest type that holds them, which is also the quickest to compress."""
    if values.dtype.kind != "i" or not values.size:
        return values
    low, high = int(values.min()), int(values.max())
    narrow = np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
    return values.astype(narrow) if narrow.itemsize < values.itemsize else values


@contextmanager
def opened(content: bytes, path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            yield file
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"damaged file: {error}", path=path) from error


def _location(field: Field) -> str:
    return f"{field.level}/{field.name.replace('%', '%25').replace('/', '%2F').replace('.', '%2E')}"


def encode_shard(columns: GraphColumns, schema: Schema) -> bytes:
    arrays = {
        "node_offsets": columns.node_offsets,
        "edge_offsets": columns.edge_offsets,
        "src": columns.src,
        "dst": columns.dst,
        "digests": graph_digests(columns, schema),
    }
    for field in schema.fields:
        values = columns.fields(field.level)[field.name]
        if field.dtype == "str":
            texts = [_utf8(text) for text in values.flat]
            arrays[f"{_location(field)}/utf8"] = np.frombuffer(b"".join(texts), np.uint8)
            arrays[f"{_location(field)}/ends"] = np.cumsum([len(text) for text in texts], dtype=np.int64)
        else:
            arrays[_location(field)] = values
    return encode_arrays(arrays)


def decode_shard(content: bytes, schema: Schema, path: Path) -> GraphColumns:
    with opened(content, path) as file:
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        for field in schema.fields:
            fields[field.level][field.name] = _decode_field(file[_location(field)], field)
        return GraphColumns(
            file["node_offsets"][()].astype(np.int64),
            file["edge_offsets"][()].astype(np.int64),
            file["src"][()].astype(np.int32),
            file["dst"][()].astype(np.int32),
            *fields.values(),
        )


def _decode_field(stored: h5py.Dataset | h5py.Group, field: Field) -> Array:
    if field.dtype != "str":
        return stored[()].astype(field.dtype, copy=False)
    joined, ends = stored["utf8"][()].tobytes(), stored["ends"][()].tolist()
    texts = [joined[a:b].decode(errors="surrogatepass") for a, b in zip([0, *ends], ends, strict=False)]
    return np.array(texts, dtype=object).reshape(-1, *field.shape)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _little_endian(values: Array) -> Array:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


def graph_digests(columns: GraphColumns, schema: Schema) -> Array:
    """A SHA-256 of each graph, as rows of 32 bytes. Hashing these makes an id that ignores sharding."""
    offsets = {level: offsets_at(columns, level).tolist() for level in LEVELS}
    sizes = np.stack([np.diff(columns.node_offsets), np.diff(columns.edge_offsets)], axis=1)
    parts = [(sizes, "graph"), (columns.src, "edge"), (columns.dst, "edge")]
    parts += [(columns.fields(field.level)[field.name], row_level(field)) for field in schema.fields]
    digests = [hashlib.sha256() for _ in range(len(columns))]
    for values, level in parts:
        is_text = values.dtype == object
        values = values if is_text else _little_endian(values)
        bounds = offsets[level]  # type: ignore[index]
        for digest, start, stop in zip(digests, bounds, bounds[1:], strict=False):
            if is_text:
                for text in map(_utf8, values[start:stop].flat):
                    digest.update(len(text).to_bytes(8, "little") + text)
            else:
                digest.update(values[start:stop].data)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint8).reshape(-1, 32)


def split_arrays(splits: Sequence[Split]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for fold, split in enumerate(splits):
        arrays |= {f"{fold}/{part}": split[part] for part in PARTS}
        arrays |= {f"{fold}/{part}_negatives": pairs for part, pairs in split.negatives.items()}
    return {name: np.asarray(members, dtype=np.int64) for name, members in arrays.items()}


def content_id(schema: Schema, graphs_digest: str, splits: Sequence[Split]) -> str:
    members = {name: checksum(_little_endian(each).tobytes()) for name, each in split_arrays(splits).items()}
    return id_of({"schema": schema, "graphs": graphs_digest, "level": splits[0].level, "splits": members})
