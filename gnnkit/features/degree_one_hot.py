"""`degree-one-hot:CAP`: a column for each degree from 0 to CAP. Higher degrees count as CAP."""

import numpy as np

from gnnkit.data.columns import in_degrees
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features.feature import Feature


def feature(cap: int) -> Feature:
    field = Field("degree-one-hot", "node", "input", "uint8", (cap + 1,))
    return Feature(f"degree-one-hot:{cap}", field, lambda graphs: compute(graphs, cap))


def compute(graphs: GraphColumns, cap: int) -> Array:
    return np.minimum(in_degrees(graphs), cap)[:, np.newaxis] == np.arange(cap + 1)
