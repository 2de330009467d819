"""Laying graphs end to end, checked and sorted, and picking them out again."""

from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphColumns, GraphRecord
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Level, Schema


def offsets_of(counts: ArrayLike) -> Array:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def rows_of(offsets: Array, indices: Array) -> Array | slice:
    """The rows that the graphs `indices` own, in that order."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(offsets[indices[0]], offsets[indices[-1] + 1])
    counts = offsets[indices + 1] - offsets[indices]
    packed = offsets_of(counts)
    return np.repeat(offsets[indices] - packed[:-1], counts) + np.arange(packed[-1])


def row_level(field: Field) -> Level:
    """What a field has one row for."""
    return "node" if field.row_per_node else field.level


def array_dtype(field: Field) -> np.dtype:
    return np.dtype(object if field.dtype == "str" else field.dtype)


def offsets_at(columns: GraphColumns, level: Level) -> Array:
    if level == "graph":
        return np.arange(len(columns) + 1)
    return columns.node_offsets if level == "node" else columns.edge_offsets


def edge_ends(columns: GraphColumns) -> tuple[Array, Array]:
    """Sources and destinations, numbered through all the graphs."""
    first_node = np.repeat(columns.node_offsets[:-1], np.diff(columns.edge_offsets))
    return first_node + columns.src, first_node + columns.dst


def in_degrees(columns: GraphColumns) -> Array:
    return np.bincount(edge_ends(columns)[1], minlength=columns.node_offsets[-1])


def lacks_reverse(src: Array, dst: Array, nodes: int) -> Array:
    """Which edges have no edge going the other way. They must be sorted by (dst, src)."""
    forward, backward = dst.astype(np.int64) * nodes + src, np.sort(src.astype(np.int64) * nodes + dst)
    if np.array_equal(forward, backward):
        return np.zeros(len(src), dtype=bool)
    return backward[np.searchsorted(backward, forward) % len(backward)] != forward


def layout_fault(columns: GraphColumns, schema: Schema) -> str | None:
    """How stored arrays break the format, if they do. The kernels index with them unchecked."""
    src, dst, starts = columns.src, columns.dst, columns.edge_offsets[:-1]
    rows = {level: offsets_at(columns, level)[-1] for level in LEVELS}
    if columns.node_offsets[0] or columns.edge_offsets[0] or not src.shape == dst.shape == (rows["edge"],):
        return "its offsets do not span its nodes and edges"
    for field in schema.fields:
        shape = columns.fields(field.level)[field.name].shape
        if shape != (rows[row_level(field)], *field.shape):
            return f"{field.level} field {field.name!r} has the wrong shape, {shape}"
    if not len(src):
        return None
    has_edges = np.diff(columns.edge_offsets) > 0
    sizes = np.diff(columns.node_offsets)[has_edges]
    for ends in (src, dst):
        if ends.min() < 0 or (np.maximum.reduceat(ends, starts[has_edges]) >= sizes).any():
            return "an edge names a node outside its graph"
    if not np.isin(np.flatnonzero(dst[1:] < dst[:-1]) + 1, starts).all():
        return "its edges are not sorted by destination"
    return None


def checked_indices(indices: ArrayLike, count: int) -> Array:
    chosen = np.asarray(indices).reshape(-1)
    if len(chosen) and chosen.dtype.kind not in "iuO":
        raise InputError(f"graphs are picked by whole numbers, not by {chosen.dtype} values")
    outside = chosen[(chosen < 0) | (chosen >= count)]
    if len(outside):
        raise InputError(f"there is no graph {outside[0]}: they are numbered from 0 to {count - 1}")
    return chosen.astype(np.int64)


def take(columns: GraphColumns, indices: ArrayLike) -> GraphColumns:
    """The graphs `indices`, in that order. A run of consecutive graphs shares memory with `columns`."""
    chosen = checked_indices(indices, len(columns))
    nodes, edges = rows_of(columns.node_offsets, chosen), rows_of(columns.edge_offsets, chosen)
    return GraphColumns(
        node_offsets=offsets_of(columns.node_offsets[chosen + 1] - columns.node_offsets[chosen]),
        edge_offsets=offsets_of(columns.edge_offsets[chosen + 1] - columns.edge_offsets[chosen]),
        src=columns.src[edges],
        dst=columns.dst[edges],
        node={name: values[nodes] for name, values in columns.node.items()},
        edge={name: values[edges] for name, values in columns.edge.items()},
        # Every graph has a node, so a field with a row per node is told by its length.
        graph={
            name: values[chosen if len(values) == len(columns) else nodes]
            for name, values in columns.graph.items()
        },
    )


def record_at(columns: GraphColumns, index: int, schema: Schema) -> GraphRecord:
    one = take(columns, [index])
    graph = {
        field.name: one.graph[field.name] if field.row_per_node else one.graph[field.name][0, ...]
        for field in schema.at("graph")
    }
    return GraphRecord(int(one.node_offsets[1]), one.src, one.dst, one.node, one.edge, graph)


def join(pieces: Sequence[GraphColumns]) -> GraphColumns:
    """Several runs of graphs of one schema as one."""
    fields = {
        level: {
            name: np.concatenate([piece.fields(level)[name] for piece in pieces])
            for name in pieces[0].fields(level)
        }
        for level in LEVELS
    }
    return GraphColumns(
        offsets_of(np.concatenate([np.diff(piece.node_offsets) for piece in pieces])),
        offsets_of(np.concatenate([np.diff(piece.edge_offsets) for piece in pieces])),
        np.concatenate([piece.src for piece in pieces]),
        np.concatenate([piece.dst for piece in pieces]),
        *fields.values(),
    )


def concatenate(records: Iterable[GraphRecord], schema: Schema, *, first: int = 0) -> GraphColumns:
    """Check the records against the schema, sort their edges by (dst, src) and lay them end to end.

    `first` is the number that errors give to the first record.
    """
    names = {level: {field.name for field in schema.at(level)} for level in LEVELS}
    node_counts, sources, destinations = [], [], []
    pieces: dict[Field, list[Array]] = {field: [] for field in schema.fields}
    for number, record in enumerate(records, first):
        for level in LEVELS:
            if record.fields(level).keys() != names[level]:
                found = sorted(record.fields(level))
                _refuse(number, f"its {level} fields are {found}, not {sorted(names[level])}")
        src, dst, order = _sorted_edges(record, number)
        node_counts.append(record.num_nodes)
        sources.append(src)
        destinations.append(dst)
        for field, collected in pieces.items():
            values = _shaped(record, field, number)
            collected.append(values[order] if field.level == "edge" else values)

    fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
    for field, collected in pieces.items():
        fields[field.level][field.name] = _checked_column(collected, field, first)
    no_edges = np.empty(0, np.int32)
    return GraphColumns(
        offsets_of(node_counts),
        offsets_of([len(src) for src in sources]),
        np.concatenate([no_edges, *sources]),
        np.concatenate([no_edges, *destinations]),
        *fields.values(),
    )


def _refuse(number: int, cause: str) -> NoReturn:
    raise InputError(f"graph {number}: {cause}")


def _sorted_edges(record: GraphRecord, number: int) -> tuple[Array, Array, Array | slice]:
    src, dst, size = np.asarray(record.src), np.asarray(record.dst), int(record.num_nodes)
    if not 1 <= size < 2**31:
        _refuse(number, f"it has {size} nodes, and a graph needs from 1 to {2**31 - 1}")
    if src.ndim != 1 or src.shape != dst.shape:
        _refuse(number, f"src and dst must be equally long, but have shapes {src.shape} and {dst.shape}")
    for ends in (src, dst) if len(src) else ():
        if ends.dtype.kind not in "iu":
            _refuse(number, f"edges must join whole node numbers, not {ends.dtype} values")
        if ends.min() < 0 or ends.max() >= size:
            missing = ends[(ends < 0) | (ends >= size)][0]
            _refuse(number, f"an edge names node {missing}, but its nodes run from 0 to {size - 1}")
    src, dst = src.astype(np.int32), dst.astype(np.int32)
    key = dst.astype(np.int64) * size + src
    order = slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    return src[order], dst[order], order


def _shaped(record: GraphRecord, field: Field, number: int) -> Array:
    values = np.asarray(record.fields(field.level)[field.name], object if field.dtype == "str" else None)
    rows = {"node": (record.num_nodes,), "edge": (len(record.src),), "graph": ()}[row_level(field)]
    expected = (*rows, *field.shape)
    if values.size == 0 and 0 in expected:
        return np.empty(expected, array_dtype(field))
    if values.shape != expected:
        _refuse(number, f"{field.level} field {field.name!r} has shape {values.shape}, not {expected}")
    if field.dtype != "str" and values.dtype.kind not in "biuf":
        _refuse(number, f"{field.level} field {field.name!r} must hold numbers, not {values.dtype} values")
    return values if rows else values[np.newaxis]


def _checked_column(pieces: list[Array], field: Field, first: int) -> Array:
    if not pieces:
        return np.empty((0, *field.shape), array_dtype(field))
    given = np.concatenate(pieces)

    def require(good: Array, cause: str) -> None:
        if not good.all():
            place = tuple(np.argwhere(~good)[0])
            owner = np.searchsorted(offsets_of([len(piece) for piece in pieces]), place[0], "right") - 1
            _refuse(first + int(owner), f"{field.level} field {field.name!r} holds {given[place]}, {cause}")

    if field.dtype == "str":
        is_text: Callable[[Array], Array] = np.vectorize(lambda value: isinstance(value, str), otypes=[bool])
        require(is_text(given), "which is not text")
        return given
    with np.errstate(over="ignore", invalid="ignore"):
        values = given.astype(field.dtype, copy=False)
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        if field.role != "extra":
            require(~np.isinf(values), f"which is not a finite {field.dtype}")
        if not field.may_have_gaps:
            require(~missing, "but only a target may be missing")
        values[missing] = np.nan  # NaN has many bit patterns, and ids are taken over bits
    else:
        require(values == given, f"which does not fit {field.dtype}")
    if field.vocabulary is not None:
        sizes = np.array([len(names) for names in field.vocabulary])
        lowest = 0 if field.role == "input" else MISSING_CLASS
        require((values >= lowest) & (values < sizes), "which is outside its vocabulary")
    return values
