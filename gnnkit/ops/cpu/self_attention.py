"""Attention among a graph's nodes, a graph and a head at a time: no padding, and no weight kept for a pair.

A matrix is named by (array, offset, step between rows), so that a head is read where it lies.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, balanced_bounds, helper, routine, values_of
from gnnkit.ops.cpu.simd.lanes import LANES, at, exp, fma, largest, load, splat, store, total, where
from gnnkit.ops.cpu.simd.randomness import dropout_factors, new_key
from gnnkit.ops.derivatives import first_order

_QUERIES = 32  # at a time
_ONE, _NO = np.int64(1), np.bool_(False)  # numba would compile a routine again for a literal
_NUMBERS = np.arange(LANES, dtype=np.float32)


@routine
def _multiply(a: Any, a_step: int, b: Any, out: Any, sizes: Any, adds: bool) -> None:
    """out = a b, or with `adds` out += a b. `a_step` lies between a's columns."""
    rows, depth, columns = sizes
    for c in range(0, columns, LANES):
        count = min(columns - c, LANES)
        for r in range(0, rows, 4):  # four sums at once hide the delay of each
            a0 = a[1] + r * a[2]
            a1, a2, a3 = (
                a[1] + min(r + 1, rows - 1) * a[2],
                a[1] + min(r + 2, rows - 1) * a[2],
                a[1] + min(r + 3, rows - 1) * a[2],
            )
            s0 = s1 = s2 = s3 = splat(0)
            for k in range(depth):
                factor, along = load(b[0], b[1] + k * b[2] + c, count), k * a_step
                s0, s1 = fma(at(a[0], a0 + along), factor, s0), fma(at(a[0], a1 + along), factor, s1)
                s2, s3 = fma(at(a[0], a2 + along), factor, s2), fma(at(a[0], a3 + along), factor, s3)
            for i in range(r, min(r + 4, rows)):
                place = out[1] + i * out[2] + c
                store(out[0], place, count, s0 + load(out[0], place, count) if adds else s0)
                s0, s1, s2 = s1, s2, s3


@routine
def _transpose(matrix: Any, nodes: int, width: int, out: Any) -> None:
    for j in range(nodes):
        for c in range(width):
            out[0][np.uint64(out[1] + c * out[2] + j)] = at(matrix[0], matrix[1] + j * matrix[2] + c)


@routine
def _softmax(room: Array, first: int, nodes: int, scale: np.float32, numbers: Array) -> None:
    """Of the scaled scores at `room[first:]`, in place. The rest of the last vector becomes 0."""
    high, lane = splat(-np.inf), load(numbers, 0, LANES)
    for j in range(0, nodes, LANES):
        scores = where(lane < nodes - j, load(room, first + j, LANES), high)
        high = where(scores > high, scores, high)
    peak, sums = largest(high), splat(0)
    for j in range(0, nodes, LANES):
        weights = where(lane < nodes - j, exp((load(room, first + j, LANES) - peak) * scale), 0)
        store(room, first + j, LANES, weights)
        sums += weights
    inverse = np.float32(1) / total(sums)
    for j in range(0, nodes, LANES):
        store(room, first + j, LANES, load(room, first + j, LANES) * inverse)


@helper
def _task(node_ptr: Array, task: int, shape: Any) -> tuple[int, int, int, int]:
    """The first node, the nodes, their number in whole vectors, and the head."""
    graph, head = divmod(task, shape[0])
    nodes = node_ptr[graph + 1] - node_ptr[graph]
    return node_ptr[graph], nodes, -(-nodes // LANES) * LANES, head


@Kernel
def _forward(
    bounds: Array, node_ptr: Array, terms: Array, shape: Any, key: int, rate: np.float32, numbers: Array,
    room: Array, out: Array,
) -> None:  # fmt: skip
    heads, width, slots = shape
    d, scale = heads * width, np.float32(1 / np.sqrt(width))
    for part in prange(len(bounds) - 1):
        own = np.int64(part) * (len(room) // (len(bounds) - 1))
        for task in range(bounds[part], bounds[part + 1]):
            first, nodes, step, head = _task(node_ptr, task, shape)
            start = first * 3 * d + head * width
            keys, weights = (room, own, step), (room, own + width * step, step)
            _transpose((terms, start + d, 3 * d), nodes, width, keys)
            for i in range(0, nodes, _QUERIES):
                rows = min(nodes - i, _QUERIES)
                _multiply((terms, start + i * 3 * d, 3 * d), _ONE, keys, weights, (rows, width, nodes), _NO)
                for r in range(rows):
                    row, counter = weights[1] + r * step, ((first + i + r) * heads + head) * slots
                    _softmax(room, row, nodes, scale, numbers)
                    for j in range(0, nodes if rate else 0, LANES):
                        kept = load(room, row + j, LANES) * dropout_factors(key, counter + j, rate)
                        store(room, row + j, LANES, kept)
                heard = out, (first + i) * d + head * width, d
                _multiply(weights, _ONE, (terms, start + 2 * d, 3 * d), heard, (rows, nodes, width), _NO)


@Kernel
def _backward(
    bounds: Array, node_ptr: Array, terms: Array, shape: Any, key: int, rate: np.float32, numbers: Array,
    room: Array, grad: Array, out: Array,
) -> None:  # fmt: skip
    heads, width, slots = shape
    d, scale = heads * width, np.float32(1 / np.sqrt(width))
    for part in prange(len(bounds) - 1):
        own = np.int64(part) * (len(room) // (len(bounds) - 1))
        for task in range(bounds[part], bounds[part + 1]):
            first, nodes, step, head = _task(node_ptr, task, shape)
            start = first * 3 * d + head * width
            keys, values = (room, own, step), (room, own + width * step, step)
            weights = room, own + 2 * width * step, step
            by_scores = room, weights[1] + _QUERIES * step, step
            _transpose((terms, start + d, 3 * d), nodes, width, keys)
            _transpose((terms, start + 2 * d, 3 * d), nodes, width, values)
            for i in range(0, nodes, _QUERIES):
                rows, here = min(nodes - i, _QUERIES), start + i * 3 * d
                queries, by_heard = (terms, here, 3 * d), (grad, (first + i) * d + head * width, d)
                _multiply(queries, _ONE, keys, weights, (rows, width, nodes), _NO)
                _multiply(by_heard, _ONE, values, by_scores, (rows, width, nodes), _NO)
                for r in range(rows):
                    row, by_row = weights[1] + r * step, by_scores[1] + r * step
                    counter, mean = ((first + i + r) * heads + head) * slots, splat(0)
                    _softmax(room, row, nodes, scale, numbers)
                    for j in range(0, nodes, LANES):
                        kept = load(room, row + j, LANES) * dropout_factors(key, counter + j, rate)
                        weighted = kept * load(room, by_row + j, nodes - j)
                        store(room, by_row + j, LANES, weighted)
                        mean += weighted
                    mean = splat(total(mean))
                    for j in range(0, nodes, LANES):
                        weight = load(room, row + j, LANES)
                        store(
                            room, by_row + j, LANES, (load(room, by_row + j, LANES) - weight * mean) * scale
                        )
                        store(room, row + j, LANES, weight * dropout_factors(key, counter + j, rate))
                _multiply(
                    by_scores, _ONE, (terms, start + d, 3 * d), (out, here, 3 * d), (rows, nodes, width), _NO
                )
                sizes, by_keys, by_values = (
                    (nodes, rows, width),
                    (out, start + d, 3 * d),
                    (out, start + 2 * d, 3 * d),
                )
                _multiply((room, by_scores[1], _ONE), step, queries, by_keys, sizes, i > 0)
                _multiply((room, weights[1], _ONE), step, by_heard, by_values, sizes, i > 0)


def _plan(g: Graph, heads: int, width: int) -> tuple[Array, Array, tuple[int, int, int]]:
    """Each thread's run of (graph, head) tasks, by their pairs of nodes."""
    node_ptr = g.node_ptr.numpy().astype(np.int64)
    nodes = np.diff(node_ptr)
    bounds = balanced_bounds(np.concatenate([[0], np.repeat(nodes**2, heads).cumsum()]))
    return bounds, node_ptr, (heads, width, int(-(-nodes.max(initial=0) // LANES) * LANES))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, terms: Tensor, g: Graph, heads: int, rate: float) -> Tensor:
        out = terms.new_empty(len(terms), terms.shape[1] // 3)
        ctx.plan, ctx.mask = (
            g.derived(_plan, heads, out.shape[1] // heads),
            (new_key() if rate else 0, np.float32(rate)),
        )
        ctx.save_for_backward(terms)
        _forward(*_arguments(ctx, terms), _flat(out))
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (terms,) = ctx.saved_tensors
        by_terms = torch.empty_like(terms)
        _backward(*_arguments(ctx, terms), _flat(grad.contiguous()), _flat(by_terms))
        return by_terms, None, None, None


def _arguments(ctx: Any, terms: Tensor) -> tuple[Any, ...]:
    bounds, node_ptr, (_, width, slots) = ctx.plan
    room = np.empty((len(bounds) - 1) * 2 * (width + _QUERIES) * slots, np.float32)
    return bounds, node_ptr, _flat(terms), ctx.plan[2], *ctx.mask, _NUMBERS, room


def _flat(values: Tensor) -> Array:
    return values_of(values).reshape(-1)


def self_attention(g: Graph, terms: Tensor, heads: int, rate: float) -> Tensor:
    return _Attention.apply(terms.contiguous(), g, heads, rate)
