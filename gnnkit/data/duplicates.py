"""Finding graphs that stand in more than one part of a split."""

import numpy as np

from gnnkit.data.columns import offsets_of
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Level, Schema
from gnnkit.data.shards import graph_digests

ROUNDS = 3


def exact_keys(columns: GraphColumns, schema: Schema) -> Array:
    """Equal for graphs whose edges and inputs are equal, node for node. Targets play no part."""
    inputs = Schema(tuple(field for field in schema.fields if field.role == "input"))
    return graph_digests(columns, inputs).view(np.uint64)[:, 0]


def orderless_keys(columns: GraphColumns, schema: Schema) -> Array:
    """Equal for graphs that differ only in node order, and for the rare others that 1-WL confuses."""
    first = np.repeat(columns.node_offsets[:-1], np.diff(columns.edge_offsets))
    src, nodes = columns.src + first, columns.node_offsets[-1]
    incoming = offsets_of(np.bincount(columns.dst + first, minlength=nodes))
    colours = _row_hashes(columns, schema, "node", nodes)
    edge_colours = _row_hashes(columns, schema, "edge", len(src)) if schema.at("edge", "input") else None
    for _ in range(ROUNDS):
        sent = _mixed(colours)[src]
        colours = _mixed(
            colours + _sums(sent if edge_colours is None else _mixed(sent + edge_colours), incoming)
        )
        colours ^= np.uint64(0x9E3779B97F4A7C15)
    return _sums(_mixed(colours), columns.node_offsets) + _row_hashes(columns, schema, "graph", len(columns))


def _row_hashes(columns: GraphColumns, schema: Schema, level: Level, rows: int) -> Array:
    hashes = np.ones(rows, np.uint64)
    for field in schema.at(level, "input"):
        if field.dtype != "str" and not field.row_per_node and rows:
            values = columns.fields(level)[field.name].reshape(rows, -1)
            for column in values.T:
                hashes = _mixed(hashes + column.astype(np.float64).view(np.uint64))
    return hashes


def _sums(values: Array, offsets: Array) -> Array:
    running = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values, out=running[1:])
    return np.diff(running[offsets])


def _mixed(values: Array) -> Array:
    """The finaliser of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
