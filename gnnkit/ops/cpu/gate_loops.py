"""The kernels of `gates`. Each walks the nodes, and keeps a block of products ahead of them or behind.

A row of `terms` is a node's four terms side by side. Without a weight, `e` is the edges' term itself.
"""

from typing import Any

import numpy as np
from numba import prange

from gnnkit.ops.cpu.launch import Array, Kernel, helper
from gnnkit.ops.cpu.simd.columns import SHORT_BLOCK, add_grads, add_moments, input_grad
from gnnkit.ops.cpu.simd.lanes import LANES, at, exp, fetch, fma, load, splat, store
from gnnkit.ops.cpu.simd.rows import fetch_row, row, set_row
from gnnkit.ops.cpu.simd.tiles import BLOCK_ROWS, NO_FLOOR, add_transposed, every_row, multiply, rows_from
from gnnkit.ops.reference import GATE_EPSILON

_OWN, _MESSAGE, _AT_SRC, _AT_DST = range(4)
_AHEAD = 32


@helper
def _term(terms: Array, width: int, which: int, i: int, c: int) -> Any:
    return load(terms, (4 * i + which) * width + c, width - c)


@helper
def _set_term(terms: Array, width: int, which: int, i: int, c: int, values: Any) -> None:
    store(terms, (4 * i + which) * width + c, width - c, values)


@helper
def _add_to_term(terms: Array, width: int, which: int, i: int, c: int, values: Any) -> None:
    _set_term(terms, width, which, i, c, _term(terms, width, which, i, c) + values)


@helper
def _fetch_term(terms: Array, width: int, which: int, i: int, c: int) -> None:
    fetch(terms, (4 * (i + _AHEAD) + which) * width + c)


@helper
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@helper
def _copy_rows(source: Array, start: int, rows: int, target: Array, first: int) -> None:
    for r in range(rows):
        for c in range(0, source.shape[1], LANES):
            set_row(target, first + r, c, row(source, start + r, c))


@helper
def _clear_rows(matrix: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        for c in range(0, matrix.shape[1], LANES):
            set_row(matrix, i, c, splat(0))


@helper
def _is_complete(start: int, size: int, last: int, end: int) -> bool:
    """Whether the edges before `last` fill the block at `start`, which is short if it meets `end`."""
    return start < last and min(start + size, end) <= last


@helper
def _edge_terms(e: Array, transposed: Any, zeros: Array, scores: Array, start: int, end: int) -> int:
    """Put one more block of them in `scores`, and say where it ends."""
    rows, after = min(BLOCK_ROWS, end - start), start + BLOCK_ROWS
    if transposed is None:
        _copy_rows(e, start, rows, scores, start)
    else:
        sizes, ahead = (rows, e.shape[1], scores.shape[1]), (rows_from(e, after), rows_from(scores, after))
        multiply(
            rows_from(e, start),
            rows_from(transposed, 0),
            every_row(zeros),
            rows_from(scores, start),
            sizes,
            NO_FLOOR,
            ahead,
        )
    return start + rows


@Kernel
def forward(
    bounds: Array, in_ptr: Array, src: Array, terms: Array, e: Array, transposed: Any, zeros: Array,
    scores: Array, out: Array, means: Array, gate_sums: Array, measure: bool, row_scale: Any, block: Array,
    sums: Array,
) -> None:  # fmt: skip
    width = scores.shape[1]
    for part in prange(len(bounds) - 1):
        ready = measured = in_ptr[bounds[part]]
        end = in_ptr[bounds[part + 1]]
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            while ready < last:
                ready = _edge_terms(e, transposed, zeros, scores, ready, end)
            for c in range(0, width, LANES):
                for which in range(4):
                    _fetch_term(terms, width, which, i, c)
                fetch_row(out, i + _AHEAD, c)
                fetch_row(means, i + _AHEAD, c)
                fetch_row(gate_sums, i + _AHEAD, c)
                at_dst, gated, gate_sum = _term(terms, width, _AT_DST, i, c), splat(0), splat(GATE_EPSILON)
                for k in range(first, last):
                    j = at(src, k)
                    score = _term(terms, width, _AT_SRC, j, c) + at_dst + row(scores, k, c)
                    set_row(scores, k, c, score)
                    gate = _sigmoid(score)
                    gated, gate_sum = fma(gate, _term(terms, width, _MESSAGE, j, c), gated), gate_sum + gate
                mean = gated / gate_sum
                set_row(out, i, c, _term(terms, width, _OWN, i, c) + mean)
                set_row(means, i, c, mean)
                set_row(gate_sums, i, c, gate_sum)
            while measure and _is_complete(measured, SHORT_BLOCK, last, end):
                stop = min(measured + SHORT_BLOCK, end)
                add_moments(scores, row_scale, measured, stop, block, sums, part)
                measured = stop


@Kernel
def rescore(
    bounds: Array, in_ptr: Array, src: Array, terms: Array, e: Array, transposed: Any, zeros: Array,
    scores: Array, row_scale: Any, columns: Array, slope: Any, by_e: Any, block: Array, sums: Array,
) -> None:  # fmt: skip
    """The scores again, and the sums that the norm's gradient needs."""
    width = scores.shape[1]
    for part in prange(len(bounds) - 1):
        ready = measured = in_ptr[bounds[part]]
        end = in_ptr[bounds[part + 1]]
        for i in range(bounds[part], bounds[part + 1]):
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            while ready < last:
                ready = _edge_terms(e, transposed, zeros, scores, ready, end)
            for c in range(0, width, LANES):
                _fetch_term(terms, width, _AT_SRC, i, c)
                _fetch_term(terms, width, _AT_DST, i, c)
                at_dst = _term(terms, width, _AT_DST, i, c)
                for k in range(first, last):
                    set_row(
                        scores, k, c, _term(terms, width, _AT_SRC, at(src, k), c) + at_dst + row(scores, k, c)
                    )
            if by_e is not None:
                while _is_complete(measured, SHORT_BLOCK, last, end):
                    stop = min(measured + SHORT_BLOCK, end)
                    add_grads(scores, row_scale, columns, slope, by_e, measured, stop, block, sums, part)
                    measured = stop


@helper
def _through_product(
    scores: Array, by_scores: Array, e: Array, weight: Array, zeros: Array, by_residual: Any, held: Array,
    grad_e: Array, grad_weight: Array, part: int, start: int, stop: int,
) -> None:  # fmt: skip
    rows, (width, d_edge), own = stop - start, (by_scores.shape[1], e.shape[1]), np.int64(part)
    _copy_rows(by_scores, start, rows, held, own * BLOCK_ROWS)  # `grad_e` may be the same array
    block, ahead = rows_from(held, own * BLOCK_ROWS), (rows_from(scores, stop), rows_from(e, stop))
    own_weight = rows_from(grad_weight, own * width)
    add_transposed(block, rows_from(e, start), own_weight, (width, rows, d_edge), ahead)
    if len(grad_e):
        first, ahead = every_row(zeros), (rows_from(by_scores, stop), every_row(zeros))
        if by_residual is not None:
            first, ahead = rows_from(by_residual, start), (ahead[0], rows_from(by_residual, stop))
        sizes = rows, width, d_edge
        multiply(block, rows_from(weight, 0), first, rows_from(grad_e, start), sizes, NO_FLOOR, ahead)


@Kernel
def backward(
    bounds: Array, node_ptr: Array, in_ptr: Array, src: Array, terms: Array, e: Array, weight: Any,
    zeros: Array, scores: Array, means: Array, gate_sums: Array, by_out: Array, row_scale: Any,
    columns: Array, slope: Any, by_e: Any, by_residual: Any, held: Array, by_scores: Array, grad_terms: Array,
    grad_e: Array, grad_weight: Array,
) -> None:  # fmt: skip
    """`scores`, `by_scores` and `grad_e` may be one array."""
    width = scores.shape[1]
    for part in prange(len(bounds) - 1):
        done, end = in_ptr[bounds[part]], in_ptr[bounds[part + 1]]
        graph = 0
        for i in range(bounds[part], bounds[part + 1]):
            while node_ptr[graph + 1] <= i:
                graph += 1
            if i == node_ptr[graph]:
                _clear_rows(grad_terms, i, node_ptr[graph + 1])
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            for c in range(0, width, LANES):
                for which in range(4):
                    _fetch_term(grad_terms, width, which, i, c)
                _fetch_term(terms, width, _MESSAGE, i, c)
                fetch_row(by_out, i + _AHEAD, c)
                fetch_row(means, i + _AHEAD, c)
                fetch_row(gate_sums, i + _AHEAD, c)
                mean, by_gated, by_dst = row(means, i, c), row(by_out, i, c) / row(gate_sums, i, c), splat(0)
                for k in range(first, last):
                    fetch_row(by_e, k + 2 * _AHEAD, c)
                    fetch_row(by_scores, k + 2 * _AHEAD, c)
                    j, gate = at(src, k), _sigmoid(row(scores, k, c))
                    by_message = by_gated * gate
                    by_score = by_message * (_term(terms, width, _MESSAGE, j, c) - mean) * (1 - gate)
                    if by_e is not None:
                        by_score += input_grad(scores, row_scale, columns, slope, by_e, k, c)
                    _add_to_term(grad_terms, width, _MESSAGE, j, c, by_message)
                    _add_to_term(grad_terms, width, _AT_SRC, j, c, by_score)
                    set_row(by_scores, k, c, by_score)
                    by_dst += by_score
                _set_term(grad_terms, width, _OWN, i, c, row(by_out, i, c))
                _set_term(grad_terms, width, _AT_DST, i, c, by_dst)
            if weight is not None:
                while _is_complete(done, BLOCK_ROWS, last, end):
                    stop = min(done + BLOCK_ROWS, end)
                    _through_product(
                        scores, by_scores, e, weight, zeros, by_residual, held, grad_e, grad_weight, part,
                        done, stop,
                    )  # fmt: skip
                    done = stop
