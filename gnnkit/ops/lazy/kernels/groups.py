"""Indices that kernels may trust, and their edges in groups of one value."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnkit.core.compiling import compiled
from gnnkit.ops.cpu.launch import Array
from gnnkit.ops.lazy.expressions import Index

_MOST_KNOWN = 8
_BLOCK = 64


class Groups(NamedTuple):
    """Group i is the edges `order[starts[i]:starts[i + 1]]`."""

    starts: Array
    order: Array
    addresses: tuple[int, int]

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.starts) - 1


class KnownIndices:
    """Told apart by their values, since layers make equal ones again and again, and may write to them."""

    def __init__(self) -> None:
        self._known: list[Index] = []

    def identify(self, given: Tensor) -> Index | None:
        """None if a value is negative."""
        values = given.contiguous().numpy()
        for place, index in enumerate(self._known):
            if _are_equal(index.values, values):
                # The latest used is kept longest, so a step's kernels do not depend on earlier steps.
                self._known.insert(0, self._known.pop(place))
                return index
        values = values.copy()
        lowest, highest, descents = _survey(values)
        if lowest < 0:
            return None
        index = Index(torch.from_numpy(values), values=values, rows=highest + 1, descents=descents)
        self._known = [index, *self._known[: _MOST_KNOWN - 1]]
        return index


def groups_of(key: Index | None, edges: int) -> Groups:
    """Without a key, any blocks of edges serve."""
    if key is None:
        return _groups(np.minimum(np.arange(0, edges + _BLOCK, _BLOCK), edges), np.arange(edges))
    if key.groups is None:
        key.groups = _groups(*_sorted(key.values, key.rows))
    return key.groups


def _groups(starts: Array, order: Array) -> Groups:
    return Groups(starts, order, (starts.ctypes.data, order.ctypes.data))


@compiled(nogil=True)
def _are_equal(one: Array, other: Array) -> bool:
    if len(one) != len(other):
        return False
    for first in range(0, len(one), 1024):
        ours, theirs, differing = one[first : first + 1024], other[first : first + 1024], 0
        for k in range(len(ours)):
            differing |= ours[k] ^ theirs[k]
        if differing:
            return False
    return True


@compiled(nogil=True)
def _survey(values: Array) -> tuple[int, int, int]:
    lowest, highest, descents = values[0], values[0], 0
    for k in range(len(values) - 1):
        value = values[k + 1]
        lowest, highest, descents = min(lowest, value), max(highest, value), descents + (value < values[k])
    return lowest, highest, descents


@compiled(nogil=True)
def _sorted(values: Array, rows: int) -> tuple[Array, Array]:
    """A counting sort, which keeps each group's edges in the order in which torch would add them."""
    ends, order = np.zeros(rows + 2, np.int64), np.empty(len(values), np.int64)
    for value in values:
        ends[value + 2] += 1
    for row in range(rows):
        ends[row + 2] += ends[row + 1]
    for k in range(len(values)):
        order[ends[values[k] + 1]] = k
        ends[values[k] + 1] += 1
    return ends[:-1], order
