"""What the compiled kernels share: the decorator, and two bit operations that numba lacks."""

from typing import Any

from numba import int64
from numba.extending import intrinsic

from gnnkit.core.compiling import compiled

kernel: Any = compiled(error_model="numpy")


def _count_ones(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return int64(int64), generate


count_ones: Any = intrinsic(_count_ones)


@kernel
def lowest_one(word: int) -> int:
    """The position of the lowest set bit."""
    return count_ones((word & -word) - 1)
