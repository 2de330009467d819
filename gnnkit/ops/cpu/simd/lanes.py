"""A vector of 16 float32 values for numba kernels, which LLVM keeps in the machine's widest registers.

Rows here are short (14 to 150 values), and an auto-vectorised loop spends most of its time on alias
checks and on the remainder. With explicit vectors a kernel sums in registers and masks the last one.
Vectors mix with numbers under + - * / and the comparisons.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

# Read from the processor's flags and never timed, so that a command always gives the same bits.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
IS_AMD = "+sse4a" in _FEATURES  # which no other maker has
# With AVX2 our products were measured only on AMD's processors.
BEATS_THE_BLAS = HAS_WIDE_REGISTERS or (IS_AMD and "+avx2" in _FEATURES)

_INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class _VectorType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


float_lanes, _flags = _VectorType("float_lanes"), _VectorType("flag_lanes")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, FLOATS if kind == float_lanes else _FLAGS)


def repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, LANES)(None))


def _as_floats(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return (
        value if kind == float_lanes else repeat(builder, context.cast(builder, value, kind, types.float32))
    )


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def _lanewise(emit: Callable[..., Any], result: _VectorType = float_lanes) -> Any:
    """An intrinsic of up to three vectors or numbers, from a function that emits its instructions."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(v if k == _flags else _as_floats(context, builder, v, k) for v, k in pairs))

    typers: dict[int, Any] = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[emit.__code__.co_argcount - 1])


splat = _lanewise(lambda builder, x: x)
sqrt = _lanewise(lambda builder, x: _call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS, x))
where = _lanewise(lambda builder, condition, a, b: builder.select(condition, a, b))
# a * b + c. Plain operators are never fused, so a value that is worked out twice compares equal.
fma = _lanewise(multiply_add)


def _emit_exp(builder: Any, x: Any) -> Any:
    """2^n e^r with |r| <= ln(2) / 2, to about one unit in the last place. x is clamped to +-87."""

    def constant(value: float) -> Any:
        return FLOATS([value] * LANES)

    x = builder.select(builder.fcmp_ordered("<", x, constant(-87)), constant(-87), x)
    x = builder.select(builder.fcmp_ordered(">", x, constant(87)), constant(87), x)
    # Adding 1.5 * 2^23 rounds to a whole number, which is then the low bits of the sum.
    rounded = multiply_add(builder, x, constant(1 / math.log(2)), constant(1.5 * 2**23))
    n = builder.fsub(rounded, constant(1.5 * 2**23))
    leading = 355 / 512  # so short that its product with n is exact
    r = multiply_add(
        builder, n, constant(leading - math.log(2)), multiply_add(builder, n, constant(-leading), x)
    )
    series = constant(1 / math.factorial(7))
    for order in reversed(range(7)):
        series = multiply_add(builder, series, r, constant(1 / math.factorial(order)))
    whole = ir.VectorType(_INT, LANES)
    exponent = builder.add(builder.bitcast(rounded, whole), whole([127] * LANES))
    return builder.fmul(series, builder.bitcast(builder.shl(exponent, whole([23] * LANES)), FLOATS))


exp = _lanewise(_emit_exp)


def _define(operators: list[Any], emit: Callable[..., Any], result: _VectorType = float_lanes) -> None:
    apply = _lanewise(emit, result)

    def choose(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 - must match the lambda below
        return (lambda a, b: apply(a, b)) if float_lanes in (a, b) else None

    for each in operators:
        overload(each)(choose)


_define([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b))
_define([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b))
_define([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b))
_define([operator.truediv, operator.itruediv], lambda builder, a, b: builder.fdiv(a, b))
_define([operator.gt], lambda builder, a, b: builder.fcmp_ordered(">", a, b), _flags)
_define([operator.lt], lambda builder, a, b: builder.fcmp_ordered("<", a, b), _flags)
_define([operator.eq], lambda builder, a, b: builder.fcmp_ordered("==", a, b), _flags)


def address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Where `array.flat[offset]` lies."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    return builder.gep(array.data, [context.cast(builder, values[1], kinds[1], types.intp)])


def first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", ir.VectorType(_INT, LANES)(list(range(LANES))), repeat(builder, count))


def masked_load(builder: Any, place: Any, mask: Any) -> Any:
    place = builder.bitcast(place, FLOATS.as_pointer())
    return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, place, _INT(4), mask, FLOATS(None))


def masked_store(builder: Any, place: Any, mask: Any, vector: Any) -> None:
    place = builder.bitcast(place, FLOATS.as_pointer())
    _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), vector, place, _INT(4), mask)


def _store_first(builder: Any, place: Any, count: Any, vector: Any) -> None:
    """Without AVX-512 a masked store takes many times as long as a plain one, so it is avoided."""
    if HAS_WIDE_REGISTERS:
        masked_store(builder, place, first_lanes(builder, count), vector)
        return
    with builder.if_else(builder.icmp_signed(">=", count, _INT(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(vector, builder.bitcast(place, FLOATS.as_pointer()), align=4)
        with part, builder.if_then(builder.icmp_signed(">", count, _INT(0))):
            _store_in_pieces(builder, place, count, vector)


def _store_in_pieces(builder: Any, place: Any, count: Any, vector: Any) -> None:
    """A plain store for each binary digit of `count`."""
    for size in (8, 4, 2, 1):
        has_piece = builder.icmp_signed("!=", builder.and_(count, _INT(size)), _INT(0))
        halves = (ir.VectorType(_INT, size)(list(range(first, first + size))) for first in (0, size))
        low, high = (builder.shuffle_vector(vector, vector, half) for half in halves)
        with builder.if_then(has_piece):
            builder.store(low, builder.bitcast(place, low.type.as_pointer()), align=4)
        vector = builder.select(has_piece, high, low)
        place = builder.gep(place, [builder.and_(count, _INT(size))])


def emit_prefetch(builder: Any, place: Any) -> None:
    """Start to bring an address into the second-level cache. An invalid one is ignored."""
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _INT(0), _INT(2), _INT(1))


def is_packed(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _load(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """The first `count` lanes from `array.flat[offset:]`, and 0 in the others. `count` may exceed LANES."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = first_lanes(builder, context.cast(builder, values[2], count, types.int32))
        return masked_load(builder, address(context, builder, signature.args, values), mask)

    return (float_lanes(array, offset, count), generate) if is_packed(array) else None


def _store(typing: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes to `array.flat[offset:]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = context.cast(builder, values[2], count, types.int32)
        _store_first(builder, address(context, builder, signature.args, values), lanes, values[3])

    return (types.void(array, offset, count, float_lanes), generate) if is_packed(array) else None


def _at(typing: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, signature.args, values))

    return (array.dtype(array, offset), generate) if array.layout == "C" else None


def _fetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache. The offset may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_prefetch(builder, address(context, builder, signature.args, values))

    return (types.void(array, offset), generate) if is_packed(array) else None


def _across_lanes(join: Callable[..., Any]) -> Any:
    """An intrinsic that joins a vector's lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        joined, half = values[0], LANES // 2
        while half:
            upper = ir.VectorType(_INT, LANES)([lane ^ half for lane in range(LANES)])
            joined = join(builder, joined, builder.shuffle_vector(joined, joined, upper))
            half //= 2
        return builder.extract_element(joined, _INT(0))

    return intrinsic(lambda _, vector: (types.float32(float_lanes), generate))


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
at: Any = intrinsic(_at)
fetch: Any = intrinsic(_fetch)
total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
