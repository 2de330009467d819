"""`degree`: the number of edges that end at a node, as one raw number."""

from gnnkit.data.columns import in_degrees
from gnnkit.data.schema import Field
from gnnkit.features.feature import Feature


def feature() -> Feature:
    field = Field("degree", "node", "input", "float32", (1,))
    return Feature("degree", field, lambda graphs: in_degrees(graphs)[:, None])
