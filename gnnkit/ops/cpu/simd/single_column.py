"""One column of a matrix product. A width such as 145 would otherwise spend a whole vector on it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gnnkit.ops.cpu.launch import helper
from gnnkit.ops.cpu.simd.lanes import LANES, at, fma, load, splat, store, total

MOST_DEPTH = 512

_VALUES = types.Array(types.float32, 1, "C")


def _array_at(context: Any, builder: Any, pointer: Any) -> Any:
    """It has no length, which kernels do not check."""
    array = context.make_array(_VALUES)(context, builder)
    array.data = pointer
    return array._getvalue()


def _from_address(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        in_bytes = builder.shl(values[0], values[0].type(2))
        return _array_at(context, builder, builder.inttoptr(in_bytes, ir.FloatType().as_pointer()))

    return _VALUES(types.int64), generate


def _on_stack(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _array_at(context, builder, cgutils.alloca_once(builder, ir.FloatType(), MOST_DEPTH))

    return _VALUES(), generate


_values_from: Any = intrinsic(_from_address)
_room: Any = intrinsic(_on_stack)


@helper
def _put(start: Any, out: Any, r: int, c: int, value: float, floor: float) -> None:
    value += at(_values_from(start[0]), r * start[1] + c)
    _values_from(out[0] + r * out[1] + c)[0] = floor if value < floor else value


@helper
def multiply_column(
    a: Any, a_step: int, b: Any, start: Any, out: Any, rows: int, depth: int, c: int, floor: float
) -> None:
    """Column c of the product in `tiles`, whose arguments these are. One of a's strides is 1."""
    left, column, lanes = _values_from(a[0]), _room(), _room()
    for p in range(depth):
        column[p] = at(_values_from(b[0]), p * b[1] + c)
    if a_step == 1:
        for r in range(rows):
            summed = splat(0)
            for p in range(0, depth, LANES):
                summed = fma(load(left, r * a[1] + p, depth - p), load(column, p, depth - p), summed)
            _put(start, out, r, c, total(summed), floor)
        return
    for r in range(0, rows, LANES):
        # Two sums in turn, so that no addition waits for the one before it.
        summed = other = splat(0)
        for p in range(depth):
            summed, other = other, fma(load(left, p * a_step + r, rows - r), at(column, p), summed)
        store(lanes, 0, LANES, summed + other)
        for lane in range(min(LANES, rows - r)):
            _put(start, out, r + lane, c, at(lanes, lane), floor)
