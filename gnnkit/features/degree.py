"""The number of edges that end at a node: as one raw number, or one-hot with higher degrees at the cap."""

import numpy as np

from gnnkit.data.columns import in_degrees
from gnnkit.data.schema import Field
from gnnkit.features.feature import Feature


def raw() -> Feature:
    field = Field("degree", "node", "input", "float32", (1,))
    return Feature("degree", field, lambda graphs: in_degrees(graphs)[:, np.newaxis])


def one_hot(cap: int) -> Feature:
    field, degrees = Field("degree-one-hot", "node", "input", "uint8", (cap + 1,)), np.arange(cap + 1)
    return Feature(f"degree-one-hot:{cap}", field, lambda g: in_degrees(g).clip(max=cap)[:, None] == degrees)
