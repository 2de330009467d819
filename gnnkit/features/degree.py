"""`degree`: the number of edges that end at a node, as one raw number."""

import numpy as np

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field

VERSION = 1
ARGUMENT = None


def field() -> Field:
    return Field("degree", "node", "input", "float32", (1,))


def compute(graphs: GraphColumns) -> Array:
    first_node = np.repeat(graphs.node_offsets[:-1], np.diff(graphs.edge_offsets))
    return np.bincount(first_node + graphs.dst, minlength=graphs.node_offsets[-1])[:, np.newaxis]
