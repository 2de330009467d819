"""The matrix product that kernels call on a block of rows, while that block is in the cache.

Matrices are given as (address, stride) in float32 values, so one compiled function serves for parts of
arrays and for their transposes. While it multiplies, it fetches two blocks of rows that are needed next.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gnnkit.ops.cpu.launch import Array, helper, routine
from gnnkit.ops.cpu.simd import lanes
from gnnkit.ops.cpu.simd.lanes import FLOATS, HAS_WIDE_REGISTERS, LANES
from gnnkit.ops.cpu.simd.single_column import MOST_DEPTH, multiply_column

# The rows of a tile that is 1, 2, ... vectors wide: as many as leave its sums in registers.
_HEIGHTS = (8, 8, 8, 6, 5) if HAS_WIDE_REGISTERS else (6,)
_WIDEST = len(_HEIGHTS)
_USUAL = min(_WIDEST, 4)

# The rows that a kernel should hand over at once: whole tiles of any height.
BLOCK_ROWS = 120
NO_FLOOR = np.float32(-np.inf)

_WORD = ir.IntType(64)
_COLUMNS = 11  # their place among the numbers that describe a tile


def _place(typing: Any, array: Any, offset: Any) -> Any:
    """The address of `array.flat[offset]`, counted in values."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        in_bytes = builder.ptrtoint(lanes.address(context, builder, signature.args, values), _WORD)
        return builder.lshr(in_bytes, _WORD(2))

    return (types.int64(array, offset), generate) if lanes.is_packed(array) else None


place: Any = intrinsic(_place)


@helper
def rows_from(matrix: Array, i: int) -> tuple[int, int]:
    return place(matrix, i * matrix.shape[1]), matrix.shape[1]


@helper
def every_row(vector: Array) -> tuple[int, int]:
    return place(vector, 0), np.int64(0)  # type: ignore[return-value]


def _past_done(builder: Any, done: Any, target: tuple[Any, Any], value: Any) -> Any:
    """`value`, but in its first `done` lanes what the target holds already."""
    merged = cgutils.alloca_once_value(builder, value)
    with builder.if_then(builder.icmp_signed(">", done, _WORD(0)), likely=False):
        kept = lanes.first_lanes(builder, builder.trunc(done, ir.IntType(32)))
        builder.store(builder.select(kept, lanes.masked_load(builder, *target), value), merged)
    return builder.load(merged)


def _emit_tile(builder: Any, height: int, vectors: int, numbers: Any, floor: Any) -> None:
    a, a_row, a_step, b, b_row, start, start_row, out, out_row, rows, depth, columns, done, *ahead = numbers

    def pointer(address: Any) -> Any:
        return builder.inttoptr(builder.shl(address, _WORD(2)), ir.FloatType().as_pointer())

    def moved(first: Any, steps: Any, stride: Any) -> Any:
        return builder.gep(first, [builder.mul(steps, stride)])

    in_last = builder.trunc(builder.sub(columns, _WORD((vectors - 1) * LANES)), ir.IntType(32))
    last_lanes = lanes.first_lanes(builder, in_last)
    masks = [last_lanes.type([1] * LANES)] * (vectors - 1) + [last_lanes]

    def pieces(row: Any) -> list[tuple[Any, Any]]:
        return [(builder.gep(row, [_WORD(v * LANES)]), mask) for v, mask in enumerate(masks)]

    # A short tile works its last row out again in place of those that it lacks.
    last = builder.sub(rows, _WORD(1))
    taken = [builder.select(builder.icmp_signed("<", _WORD(r), last), _WORD(r), last) for r in range(height)]
    a_rows, b_first = [moved(pointer(a), r, a_row) for r in taken], pointer(b)
    streams = [(pointer(address), pace) for address, pace in (ahead[:2], ahead[2:])]
    sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in masks] for _ in taken]
    with cgutils.for_range(builder, depth) as loop:
        for first, pace in streams:
            lanes.emit_prefetch(builder, moved(first, loop.index, pace))
        right = [lanes.masked_load(builder, *each) for each in pieces(moved(b_first, loop.index, b_row))]
        for a_values, totals in zip(a_rows, sums, strict=True):
            left = lanes.repeat(builder, builder.load(moved(a_values, loop.index, a_step)))
            for vector, total in zip(right, totals, strict=True):
                builder.store(lanes.multiply_add(builder, left, vector, builder.load(total)), total)
    lowest = lanes.repeat(builder, floor)
    for r, totals in enumerate(sums):
        with builder.if_then(builder.icmp_signed("<", _WORD(r), rows), likely=True):
            starts = [
                lanes.masked_load(builder, *p) for p in pieces(moved(pointer(start), _WORD(r), start_row))
            ]
            targets = pieces(moved(pointer(out), _WORD(r), out_row))
            for first, total, target in zip(starts, totals, targets, strict=True):
                value = builder.fadd(first, builder.load(total))
                value = builder.select(builder.fcmp_ordered("<", value, lowest), lowest, value)
                if not HAS_WIDE_REGISTERS:
                    value = _past_done(builder, done, target, value)
                lanes.masked_store(builder, *target, value)


def _tile(typing: Any, vectors: Any, numbers: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        for count, height in enumerate(_HEIGHTS, 1):
            with builder.if_then(builder.icmp_signed("==", values[0], _WORD(count))):
                if HAS_WIDE_REGISTERS:
                    _emit_tile(builder, height, count, unpacked, values[2])
                    continue
                # Masks would take registers from the sums, so a whole vector gets a loop without them.
                whole = _WORD(count * LANES)
                with builder.if_else(builder.icmp_signed("==", unpacked[_COLUMNS], whole)) as branches:
                    for branch, columns in zip(branches, (whole, unpacked[_COLUMNS]), strict=True):
                        with branch:
                            numbers = [*unpacked[:_COLUMNS], columns, *unpacked[_COLUMNS + 1 :]]
                            _emit_tile(builder, height, count, numbers, values[2])

    return types.void(types.int64, types.UniTuple(types.int64, 17), types.float32), generate


_multiply_tile: Any = intrinsic(_tile)


@helper
def _panel(columns: int) -> int:
    """The vectors of the next panel. Panels are near-equal, as a narrow one idles the multipliers."""
    left = -(-columns // LANES)
    return left if left <= _WIDEST else -(-left // -(-left // _USUAL))


@routine
def _product(a: Any, a_step: int, b: Any, start: Any, out: Any, sizes: Any, floor: float, ahead: Any) -> None:
    (rows, depth, columns), ((first, first_row), (second, second_row)) = sizes, ahead
    leftover = columns % LANES if columns > LANES and columns % LANES <= 2 and depth <= MOST_DEPTH else 0
    columns -= leftover
    steps = c = 0
    while c < columns:
        vectors = _panel(columns - c)
        steps, c = steps + -(-rows // _HEIGHTS[vectors - 1]) * depth, c + vectors * LANES
    first_pace = min(-(-BLOCK_ROWS * first_row // max(steps, 1)), LANES)
    second_pace = min(-(-BLOCK_ROWS * second_row // max(steps, 1)), LANES)
    c = 0
    while c < columns:
        vectors = _panel(columns - c)
        # Where masks are slow, the last vector moves left to be whole, and keeps the columns that are done.
        done = 0 if HAS_WIDE_REGISTERS or not c else max(c + LANES - columns, 0)
        c -= done
        for r in range(0, rows, _HEIGHTS[vectors - 1]):
            numbers = (
                a[0] + r * a[1], a[1], a_step, b[0] + c, b[1],
                start[0] + r * start[1] + c, start[1], out[0] + r * out[1] + c, out[1],
                rows - r, depth, min(columns - c, vectors * LANES), done,
                first, first_pace, second, second_pace,
            )  # fmt: skip
            _multiply_tile(vectors, numbers, floor)
            first, second = first + depth * first_pace, second + depth * second_pace
        c += vectors * LANES
    for c in range(columns, columns + leftover):
        multiply_column(a, a_step, b, start, out, rows, depth, c, floor)


@helper
def multiply(a: Any, b: Any, start: Any, out: Any, sizes: Any, floor: float, ahead: Any) -> None:
    """out = max(start + a b, floor), where `sizes` is (rows, depth, columns). `start` may be `out`."""
    _product(a, np.int64(1), b, start, out, sizes, np.float32(floor), ahead)


@helper
def add_transposed(a: Any, b: Any, out: Any, sizes: Any, ahead: Any) -> None:
    """out += a^T b, where a is [depth, rows]."""
    _product((a[0], np.int64(1)), a[1], b, out, out, sizes, NO_FLOOR, ahead)
