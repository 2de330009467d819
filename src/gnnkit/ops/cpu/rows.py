"""Vectors at a row and column of a matrix, for kernels."""

from typing import Any

from gnnkit.ops.cpu.lanes import load, store
from gnnkit.ops.cpu.launch import Array, helper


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
