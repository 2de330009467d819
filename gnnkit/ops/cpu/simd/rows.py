"""Vectors at a row and column of a matrix, for kernels."""

from typing import Any

import numpy as np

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


def aligned_zeros(rows: int, columns: int) -> Array:
    """Its rows are widened to whole vectors, so that none straddles two cache lines."""
    width = -(-columns // LANES) * LANES
    room = np.zeros(rows * width + LANES, np.float32)
    skipped = -room.__array_interface__["data"][0] // 4 % LANES
    return room[skipped : skipped + rows * width].reshape(rows, width)


def aligned_rows(matrix: Array) -> Array:
    copy = aligned_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def summed_copies(copies: Array, rows: int, columns: int) -> Array:
    """The sum of the [rows, columns] matrices, one for each thread, that stand one below the other."""
    total = copies[:rows, :columns].copy()
    for first in range(rows, len(copies), rows or 1):
        total += copies[first : first + rows, :columns]
    return total
