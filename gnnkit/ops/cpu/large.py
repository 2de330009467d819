"""Room for large arrays.

A heap that keeps freed memory cuts such arrays up for smaller ones, and then grows to place the next.
So in a process that keeps its memory, they have mappings of their own, which are used again.
"""

import mmap
import threading
import weakref

import numpy as np
import torch
from torch import Tensor

from gnnkit.core.allocator import keeps_freed_memory

_LEAST_BYTES = 4 << 20
# Batches differ in size, and pages that are never touched cost nothing.
_HEADROOM = 1.25
_MOST_WASTE = 3

_spare: list[mmap.mmap] = []
_taking = threading.Lock()


def new_matrix(rows: int, columns: int) -> Tensor:
    """Uninitialised float32."""
    size = 4 * rows * columns
    if size < _LEAST_BYTES or not keeps_freed_memory():
        return torch.empty(rows, columns, dtype=torch.float32, device="cpu")
    room = _take(size)
    matrix = np.ndarray((rows, columns), np.float32, room)
    weakref.finalize(matrix, _spare.append, room)
    return torch.from_numpy(matrix)


def _take(size: int) -> mmap.mmap:
    with _taking:
        if fitting := [room for room in _spare if size <= len(room) <= _MOST_WASTE * size]:
            _spare.remove(room := min(fitting, key=len))
            return room
        if outgrown := [room for room in _spare if len(room) < size < _HEADROOM * len(room)]:
            _spare.remove(outgrown[0])
    return mmap.mmap(-1, int(size * _HEADROOM), mmap.MAP_PRIVATE)
