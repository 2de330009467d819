"""What a derived feature is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field, Trait


@dataclass(frozen=True)
class Feature:
    """`compute` gives a row for each node, or edge. A graph's rows must not depend on other graphs."""

    request: str  # in its one spelling, such as "walk:16"
    field: Field
    compute: Callable[[GraphColumns], Array]
    version: int = 1  # raised whenever the same graph starts to give other values
    traits: tuple[Trait, ...] = ()

    def values(self, graphs: GraphColumns) -> Array:
        return np.asarray(self.compute(graphs), self.field.dtype)
