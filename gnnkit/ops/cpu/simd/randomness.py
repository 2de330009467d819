"""Random vectors from a key and a counter, so that a mask is drawn again in backward, not stored.

A value depends only on its key and its place, so the thread count changes no draw.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gnnkit.ops.cpu.launch import helper
from gnnkit.ops.cpu.simd.lanes import FLOATS, LANES, float_lanes, repeat, where

_INT = ir.IntType(32)
_WORDS = ir.VectorType(_INT, LANES)
_BITS = 24  # all that a float32 holds exactly


def new_key() -> int:
    """From torch's generator, which each step seeds."""
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


def _mixed(builder: Any, x: Any) -> Any:
    """A bijection in which each bit of x flips half of the result's: Wellons's `lowbias32`."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = builder.mul(builder.xor(x, builder.lshr(x, _WORDS([shift] * LANES))), _WORDS([factor] * LANES))
    return builder.xor(x, builder.lshr(x, _WORDS([16] * LANES)))


def _uniform(typing: Any, key: Any, place: Any) -> Any:
    """In [0, 1), for `place` and the places after it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (key_low, key_high), (place_low, place_high) = (
            [builder.trunc(builder.lshr(each, each.type(shift)), _INT) for shift in (0, 32)]
            for each in values
        )
        x = builder.add(repeat(builder, builder.add(key_low, place_low)), _WORDS(list(range(LANES))))
        # Without the second half of the key, two streams would be one, shifted.
        x = builder.xor(_mixed(builder, x), repeat(builder, builder.add(key_high, place_high)))
        top = builder.lshr(_mixed(builder, x), _WORDS([32 - _BITS] * LANES))
        return builder.fmul(builder.sitofp(top, FLOATS), FLOATS([2.0**-_BITS] * LANES))

    return float_lanes(types.int64, types.int64), generate


uniform: Any = intrinsic(_uniform)


@helper
def dropout_factors(key: int, place: int, rate: np.float32) -> Any:
    """0 with the chance `rate`, and otherwise 1 / (1 - rate)."""
    return where(uniform(key, place) < rate, 0, np.float32(1) / (np.float32(1) - rate))
