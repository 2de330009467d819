"""`degree-one-hot:CAP`: a column for each degree from 0 to CAP. Higher degrees count as CAP."""

import numpy as np

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field
from gnnkit.features import degree

VERSION = 1
ARGUMENT = "CAP"


def field(cap: int) -> Field:
    return Field("degree-one-hot", "node", "input", "uint8", (cap + 1,))


def compute(graphs: GraphColumns, cap: int) -> Array:
    return np.minimum(degree.compute(graphs), cap) == np.arange(cap + 1)
