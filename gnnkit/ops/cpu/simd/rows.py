"""Vectors at a row and column of a matrix, for kernels."""

from typing import Any

import numpy as np

from gnnkit.core.compiling import compiled
from gnnkit.ops.cpu.launch import Array, helper
from gnnkit.ops.cpu.simd.lanes import LANES, fetch, load, store


@helper
def row(matrix: Array, i: int, c: int) -> Any:
    return load(matrix, i * matrix.shape[1] + c, matrix.shape[1] - c)


@helper
def set_row(matrix: Array, i: int, c: int, values: Any) -> None:
    store(matrix, i * matrix.shape[1] + c, matrix.shape[1] - c, values)


@helper
def add_to_row(matrix: Array, i: int, c: int, values: Any) -> None:
    set_row(matrix, i, c, row(matrix, i, c) + values)


@helper
def plus_row(values: Any, matrix: Any, i: int, c: int) -> Any:
    """`matrix` may be None."""
    return values if matrix is None else values + row(matrix, i, c)


@helper
def fetch_row(matrix: Any, i: int, c: int) -> None:
    """`matrix` may be None, and i outside it."""
    if matrix is not None:
        fetch(matrix, i * matrix.shape[1] + c)


@compiled()
def aligned_zeros(rows: int, columns: int) -> Array:
    """Its rows are widened to whole vectors, so that none straddles two cache lines."""
    width = -(-columns // LANES) * LANES
    room = np.zeros(rows * width + LANES, np.float32)
    skipped = -np.int64(room.ctypes.data) // 4 % LANES
    return room[skipped : skipped + rows * width].reshape(rows, width)


@compiled()
def aligned_rows(matrix: Array) -> Array:
    copy = aligned_zeros(matrix.shape[0], matrix.shape[1])
    for i in range(matrix.shape[0]):
        for c in range(matrix.shape[1]):
            copy[i, c] = matrix[i, c]
    return copy


@compiled()
def summed_copies(copies: Array, rows: int, columns: int) -> Array:
    """The sum of the [rows, columns] matrices, one for each thread, that stand one below the other."""
    total = np.zeros((rows, columns), np.float32)
    for i in range(len(copies)):
        for c in range(0, columns, LANES):
            add_to_row(total, i % rows, c, row(copies, i, c))
    return total
