"""Arithmetic on 16 float32 values that emits its instructions, with IEEE's answers at the extremes."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gnnkit.ops.cpu.simd import lanes
from gnnkit.ops.cpu.simd.lanes import FLOATS, LANES

INT = ir.IntType(32)
_WHOLE = ir.VectorType(INT, LANES)


class Vector:
    """Operators take another vector or a number. Comparisons give flags, which are false for NaN."""

    __slots__ = ("builder", "value")

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def like(self, other: "Vector | float") -> "Vector":
        return other if isinstance(other, Vector) else Vector(self.builder, FLOATS([float(other)] * LANES))

    def _with(self, instruction: str, other: "Vector | float") -> "Vector":
        return Vector(self.builder, getattr(self.builder, instruction)(self.value, self.like(other).value))

    def _compared(self, relation: str, other: "Vector | float") -> "Vector":
        return Vector(self.builder, self.builder.fcmp_ordered(relation, self.value, self.like(other).value))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._with("fadd", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._with("fsub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._with("fmul", other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._with("fdiv", other)

    def __rsub__(self, other: float) -> "Vector":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other) / self

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self.call("fabs")

    def __gt__(self, other: "Vector | float") -> "Vector":
        return self._compared(">", other)

    def __lt__(self, other: "Vector | float") -> "Vector":
        return self._compared("<", other)

    def __ge__(self, other: "Vector | float") -> "Vector":
        return self._compared(">=", other)

    def __le__(self, other: "Vector | float") -> "Vector":
        return self._compared("<=", other)

    def __or__(self, other: "Vector") -> "Vector":
        return self._with("or_", other)

    def equals(self, other: "Vector | float") -> "Vector":
        return self._compared("==", other)

    def is_nan(self) -> "Vector":
        return Vector(self.builder, self.builder.fcmp_unordered("uno", self.value, self.value))

    def call(self, name: str, *others: "Vector | float") -> "Vector":
        """One of LLVM's intrinsics."""
        arguments = [self.value, *(self.like(each).value for each in others)]
        signature = ir.FunctionType(FLOATS, [FLOATS] * len(arguments))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{LANES}f32")
        return Vector(self.builder, self.builder.call(function, arguments))


def where(flags: Vector, chosen: Vector | float, other: Vector | float) -> Vector:
    picked = flags.builder.select(flags.value, flags.like(chosen).value, flags.like(other).value)
    return Vector(flags.builder, picked)


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """From the constant term up."""
    result = x.like(coefficients[-1])
    for each in reversed(coefficients[:-1]):
        result = result.call("fmuladd", x, each)
    return result


def _clamped_exp(x: Vector) -> Vector:
    return Vector(x.builder, lanes._emit_exp(x.builder, x.value))


def exp(x: Vector) -> Vector:
    """The clamped one stops at +-87, so the extremes are moved inside, and overflow or vanish afterwards."""
    high, low = x > 80, x < -80
    shift, scale = where(high, -4, where(low, 20, 0)), where(high, math.exp(4), where(low, math.exp(-20), 1))
    return _clamped_exp(x + shift) * scale


def expm1(x: Vector) -> Vector:
    series = x * polynomial(x, [1 / math.factorial(order) for order in range(1, 8)])
    return where(abs(x) < 0.3, series, exp(x) - 1)


def sigmoid(x: Vector) -> Vector:
    return where(x < -87, 0, 1 / (_clamped_exp(-x) + 1))


def tanh(x: Vector) -> Vector:
    series = x * polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return where(abs(x) < 0.3, series, 1 - 2 / (_clamped_exp(x + x) + 1))


def log(x: Vector) -> Vector:
    """n ln 2 + 2 artanh((m - 1) / (m + 1)), where x = 2^n m and m lies within a factor sqrt(2) of 1."""
    builder, tiny = x.builder, x < 2.0**-120
    bits = builder.bitcast(where(tiny, x * 2.0**40, x).value, _WHOLE)
    root_of_half, mantissa = _WHOLE([0x3F3504F3] * LANES), _WHOLE([23] * LANES)
    exponent = builder.ashr(builder.sub(bits, root_of_half), mantissa)
    m = Vector(builder, builder.bitcast(builder.sub(bits, builder.shl(exponent, mantissa)), FLOATS))
    n, ratio = Vector(builder, builder.sitofp(exponent, FLOATS)) - where(tiny, 40, 0), (m - 1) / (m + 1)
    usual = n * math.log(2) + ratio * polynomial(ratio * ratio, [2 / odd for odd in range(1, 11, 2)])
    return where(x > 0, where(x < math.inf, usual, x), where(x.equals(0), -math.inf, math.nan))


def log1p(x: Vector) -> Vector:
    """For a finite x. The quotient undoes the rounding of 1 + x."""
    rounded = x + 1
    return where(rounded.equals(1), x, log(rounded) * (x / (rounded - 1)))


def normal_share(x: Vector) -> Vector:
    """The standard normal distribution function, within 1e-7 (Abramowitz and Stegun, 7.1.26)."""
    t = 1 / (abs(x) * (0.3275911 / math.sqrt(2)) + 1)
    series = polynomial(t, [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    tail = series * exp(x * x * -0.5) * 0.5
    return where(x < 0, tail, 1 - tail)
