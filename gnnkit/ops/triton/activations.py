"""The activations and their derivatives, for kernels to call."""

import math

import triton
import triton.language as tl

FUSED = ("relu", "leaky-relu", "elu", "gelu", "none")

_LEAK = tl.constexpr(0.01)
_ROOT_HALF = tl.constexpr(math.sqrt(0.5))
_NORMAL_PEAK = tl.constexpr(1 / math.sqrt(2 * math.pi))


@triton.jit
def activate(z: tl.tensor, NAME: tl.constexpr) -> tl.tensor:
    if NAME == "relu":
        z = tl.where(z < 0, 0.0, z)
    elif NAME == "leaky-relu":
        z = tl.where(z > 0, z, z * _LEAK)
    elif NAME == "elu":
        z = tl.where(z > 0, z, tl.exp(z) - 1)
    elif NAME == "gelu":
        z = 0.5 * z * (1 + tl.erf(z * _ROOT_HALF))
    return z


@triton.jit
def before_activation(grad: tl.tensor, z: tl.tensor, NAME: tl.constexpr) -> tl.tensor:
    """The gradient at z, given the gradient at activate(z)."""
    if NAME == "relu":
        grad = tl.where(z <= 0, 0.0, grad)
    elif NAME == "leaky-relu":
        grad = tl.where(z > 0, grad, grad * _LEAK)
    elif NAME == "elu":
        grad = tl.where(z > 0, grad, grad * tl.exp(z))
    elif NAME == "gelu":
        grad *= 0.5 * (1 + tl.erf(z * _ROOT_HALF)) + z * tl.exp(-0.5 * z * z) * _NORMAL_PEAK
    return grad
