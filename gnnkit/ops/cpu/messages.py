"""One vector of one node's messages, at_src_j + at_edge_ij: its five statistics, and their gradient.

The node's edges are `first:last`, and the vector is `count` columns from `column` in rows of `width`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.ops.cpu.launch import Array, helper
from gnnkit.ops.cpu.simd.lanes import at, fma, load, splat, sqrt, store, where
from gnnkit.ops.reference import EPSILON

FUSED = ("mean", "max", "min", "std", "sum")


@helper
def _edge_row(edge_rows: Any, k: int) -> int:
    return k if edge_rows is None else at(edge_rows, k)


@helper
def _message(
    src: Array, at_src: Any, at_edge: Any, edge_rows: Any, k: int, column: int, count: int, width: int
) -> Any:
    message = splat(-0.0)  # the one value that LLVM may drop from a sum
    if at_src is not None:
        message += load(at_src, at(src, k) * width + column, count)
    if at_edge is not None:
        message += load(at_edge, _edge_row(edge_rows, k) * width + column, count)
    return message


@helper
def add_to(array: Any, offset: int, count: int, values: Any) -> None:
    if array is not None:
        store(array, offset, count, load(array, offset, count) + values)


@helper
def statistics(
    src: Array, at_src: Any, at_edge: Any, edge_rows: Any, first: int, last: int, column: int, count: int,
    width: int,
) -> Any:  # fmt: skip
    """In the order of FUSED."""
    if first == last:
        return splat(0), splat(0), splat(0), splat(0), splat(0)
    summed = high = low = _message(src, at_src, at_edge, edge_rows, first, column, count, width)
    if first + 1 == last:
        return summed, summed, summed, fma(summed, 0, EPSILON**0.5), summed
    sizes = summed * summed  # NaN only if a message is, where the sum of two infinities can be too
    for k in range(first + 1, last):
        message = _message(src, at_src, at_edge, edge_rows, k, column, count, width)
        summed, sizes = summed + message, fma(message, message, sizes)
        high, low = where(message > high, message, high), where(message < low, message, low)
    share = np.float32(1) / np.float32(last - first)
    mean, squares = summed * share, splat(0)
    for k in range(first, last):
        deviation = _message(src, at_src, at_edge, edge_rows, k, column, count, width) - mean
        squares = fma(deviation, deviation, squares)
    # Comparisons pass over a NaN, which must show instead.
    high, low = where(sizes == sizes, high, sizes), where(sizes == sizes, low, sizes)
    return mean, high, low, sqrt(fma(squares, share, EPSILON)), summed


@helper
def spread_back(
    src: Array, at_src: Any, at_edge: Any, edge_rows: Any, first: int, last: int, column: int, count: int,
    width: int, found: Any, by_found: Any, grad_src: Any, grad_edges: Any, own_edges: int,
) -> None:  # fmt: skip
    """Add each message's part of the gradient `by_found` of the statistics `found` to its two terms."""
    (mean, high, low, std, _), (by_mean, by_max, by_min, by_std, by_sum) = found, by_found
    share = np.float32(1) / np.float32(last - first)
    shared, by_deviation = fma(by_mean, share, by_sum), splat(0)
    if last - first > 1:
        highs = lows = splat(0)
        for k in range(first, last):
            message = _message(src, at_src, at_edge, edge_rows, k, column, count, width)
            highs, lows = where(message == high, highs + 1, highs), where(message == low, lows + 1, lows)
        by_max, by_min, by_deviation = by_max / highs, by_min / lows, by_std * share / std
    for k in range(first, last):
        message = _message(src, at_src, at_edge, edge_rows, k, column, count, width)
        # A message that is masked by an infinity would spoil the other reductions' gradients too.
        by_message = where(by_std == 0, shared, fma(message - mean, by_deviation, shared))
        by_message = where(message == high, by_message + by_max, by_message)
        by_message = where(message == low, by_message + by_min, by_message)
        add_to(grad_src, at(src, k) * width + column, count, by_message)
        add_to(grad_edges, own_edges + _edge_row(edge_rows, k) * width + column, count, by_message)


def can_fuse(
    reductions: Iterable[str],
    terms: Iterable[Tensor | None],
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> bool:
    if at_edge is not None and edge_rows is not None and len(edge_rows):
        rows = edge_rows.numpy()
        if rows.ndim != 1 or rows.min() < 0 or rows.max() >= len(at_edge):
            raise IndexError(f"edge_rows must be a vector of numbers from 0 to {len(at_edge) - 1}")
    single = all(term is None or term.dtype == torch.float32 for term in (*terms, at_edge))
    return single and set(reductions) <= set(FUSED)


def edge_grads(at_edge: Tensor | None, edge_rows: Tensor | None, parts: int) -> tuple[Tensor | None, int]:
    """Zeros to add to, and how far apart the threads' copies are: they all share a table's rows."""
    if at_edge is None:
        return None, 0
    copies, stride = (1, 0) if edge_rows is None else (parts, at_edge.numel())
    return at_edge.new_zeros(copies, *at_edge.shape), stride


def joined(copies: Tensor) -> Tensor:
    return copies[0] if len(copies) == 1 else copies.sum(0)
