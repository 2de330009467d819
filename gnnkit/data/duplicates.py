"""Finding graphs that stand in more than one part of a split."""

from itertools import islice

import numpy as np

from gnnkit.data.colours import HASHED, hash_multisets, hash_rows, refinements
from gnnkit.data.columns import edge_ends, in_degrees, offsets_at, offsets_of
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, Level, Schema
from gnnkit.data.shards import graph_digests

ROUNDS = 3


def exact_keys(columns: GraphColumns, schema: Schema) -> Array:
    """Equal for graphs whose edges and inputs are equal, node for node. Targets play no part."""
    inputs = Schema(tuple(field for field in schema.fields if field.role == "input"))
    return graph_digests(columns, inputs).view(np.uint64)[:, 0]


def orderless_keys(columns: GraphColumns, schema: Schema) -> Array:
    """Equal for graphs that differ only in node order, and for the rare others that 1-WL confuses."""
    node, edge, graph = (_row_hashes(columns, schema, level) for level in LEVELS)
    rounds = refinements(HASHED, node, edge_ends(columns)[0], offsets_of(in_degrees(columns)), edge)
    return hash_multisets(next(islice(rounds, ROUNDS, None)), columns.node_offsets, graph)


def _row_hashes(columns: GraphColumns, schema: Schema, level: Level) -> Array:
    rows = offsets_at(columns, level)[-1]
    fields = [f for f in schema.at(level, "input") if f.dtype != "str" and not f.row_per_node and rows]
    numbers = (column for f in fields for column in columns.fields(level)[f.name].reshape(rows, -1).T)
    return hash_rows((column.astype(np.float64).view(np.uint64) for column in numbers), rows)
