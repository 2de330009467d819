"""What the compiled kernels share: the decorator, and two bit operations that numba lacks."""

from typing import Any

import numba
from numba.extending import intrinsic

kernel: Any = numba.njit(cache=True, error_model="numpy")


def _count_ones(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.int64), generate


count_ones: Any = intrinsic(_count_ones)


@kernel
def lowest_one(word: int) -> int:
    """The position of the lowest set bit."""
    return count_ones((word & -word) - 1)
