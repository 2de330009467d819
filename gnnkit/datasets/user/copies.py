"""A random split that keeps the copies of a graph in one part."""

import numpy as np

from gnnkit.data.columns import concatenate
from gnnkit.data.duplicates import orderless_keys
from gnnkit.data.records import PARTS, Array, GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.datasets.user.splits import random_parts

_GRAPHS_AT_ONCE, _SIZE_AT_ONCE = 256, 1_000_000


class Copies:
    """Graphs are copies if 1-WL cannot tell their edges and inputs apart, whatever their targets."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.kept_together = schema, 0
        self._keys: list[Array] = []
        self._waiting: list[GraphRecord] = []
        self._waiting_size = self._hashed = 0

    def add(self, record: GraphRecord) -> None:
        # Hashing comes late, since one large graph is split by its nodes and needs none.
        if len(self._waiting) == _GRAPHS_AT_ONCE or self._waiting_size > _SIZE_AT_ONCE:
            self._hash_waiting()
        self._waiting.append(record)
        self._waiting_size += record.num_nodes + len(record.src)

    def _hash_waiting(self) -> None:
        self._keys.append(
            orderless_keys(concatenate(self._waiting, self.schema, first=self._hashed), self.schema)
        )
        self._hashed += len(self._waiting)
        self._waiting, self._waiting_size = [], 0

    def parts(self, classes: Array, seed: int) -> Array:
        """As `random_parts`; and just that, where there are too many copies to fill three parts apart."""
        self._hash_waiting()
        _, first, group = np.unique(np.concatenate(self._keys), return_index=True, return_inverse=True)
        plain = random_parts(classes, seed)
        if len(first) == len(classes):
            return plain
        leaders = np.sort(first)
        grouped = random_parts(classes[leaders], seed)[np.searchsorted(leaders, first[group])]
        sizes, wanted = (np.bincount(each, minlength=len(PARTS)) for each in (grouped, plain))
        if (2 * sizes < wanted).any():
            return plain
        self.kept_together = len(classes) - len(first)
        return grouped
