"""Each element-wise operation's value and gradients, as torch has them at kinks, infinities and NaN."""

import math
from collections.abc import Callable

from gnnkit.ops.lazy.kernels.vectors import Vector, exp, expm1, log, log1p, normal_share, sigmoid, tanh, where

Formula = Callable[..., Vector] | None
_SOFTPLUS_THRESHOLD = 20


def _silu_gradient(g: Vector, y: Vector, a: Vector) -> Vector:
    gate = sigmoid(a)
    return g * gate * (a * (1 - gate) + 1)


def _gelu_gradient(g: Vector, y: Vector, a: Vector) -> Vector:
    return g * (normal_share(a) + a * exp(a * a * -0.5) * (1 / math.sqrt(2 * math.pi)))


def _unless_beaten(g: Vector, beaten: Vector, tied: Vector) -> Vector:
    return where(beaten, 0, where(tied, g * 0.5, g))


# The value, of the arguments; then each argument's gradient, of the value's gradient g, the value y and them.
RULES: dict[str, tuple[Formula, ...]] = {
    "add": (lambda a, b: a + b, lambda g, y, a, b: g, lambda g, y, a, b: g),
    "sub": (lambda a, b: a - b, lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "mul": (lambda a, b: a * b, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "div": (lambda a, b: a / b, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)),
    "neg": (lambda a: -a, lambda g, y, a: -g),
    "detach": (lambda a: a, None),
    "abs": (abs, lambda g, y, a: g * where(a > 0, 1, where(a < 0, -1, 0))),
    "square": (lambda a: a * a, lambda g, y, a: g * (a + a)),
    "sqrt": (lambda a: a.call("sqrt"), lambda g, y, a: g / (y + y)),
    # Of a norm, whose gradient is 0 at 0.
    "root": (lambda a: a.call("sqrt"), lambda g, y, a: where(y.equals(0), 0, g / (y + y))),
    "rsqrt": (lambda a: 1 / a.call("sqrt"), lambda g, y, a: g * -0.5 * (y * y * y)),
    "reciprocal": (lambda a: 1 / a, lambda g, y, a: -g * (y * y)),
    "exp": (exp, lambda g, y, a: g * y),
    "log": (log, lambda g, y, a: g / a),
    "sigmoid": (sigmoid, lambda g, y, a: g * (1 - y) * y),
    "tanh": (tanh, lambda g, y, a: g * (1 - y * y)),
    "relu": (lambda a: where(a < 0, 0, a), lambda g, y, a: where(a <= 0, 0, g)),
    "leaky_relu": (
        lambda a, slope: where(a > 0, a, a * slope),
        lambda g, y, a, slope: where(a > 0, g, g * slope),
        None,
    ),
    "elu": (lambda a: where(a > 0, a, expm1(a)), lambda g, y, a: where(a <= 0, g * exp(a), g)),
    "silu": (lambda a: a * sigmoid(a), _silu_gradient),
    "gelu": (lambda a: a * normal_share(a), _gelu_gradient),
    "softplus": (
        lambda a: where(a > _SOFTPLUS_THRESHOLD, a, log1p(exp(a))),
        lambda g, y, a: where(a > _SOFTPLUS_THRESHOLD, g, g * sigmoid(a)),
    ),
    "clamp_min": (lambda a, b: where(a < b, b, a), lambda g, y, a, b: where(a >= b, g, 0), None),
    "clamp_max": (lambda a, b: where(a > b, b, a), lambda g, y, a, b: where(a <= b, g, 0), None),
    "maximum": (
        lambda a, b: where((a > b) | a.is_nan(), a, b),
        lambda g, y, a, b: _unless_beaten(g, a < b, a.equals(b)),
        lambda g, y, a, b: _unless_beaten(g, a > b, a.equals(b)),
    ),
    "minimum": (
        lambda a, b: where((a < b) | a.is_nan(), a, b),
        lambda g, y, a, b: _unless_beaten(g, a > b, a.equals(b)),
        lambda g, y, a, b: _unless_beaten(g, a < b, a.equals(b)),
    ),
    "where": (
        lambda mask, a, b: where(mask > 0, a, b),
        None,
        lambda g, y, mask, a, b: where(mask > 0, g, 0),
        lambda g, y, mask, a, b: where(mask > 0, 0, g),
    ),
}
