"""Launching kernels on torch's tensors."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


class Kernel:
    """A Triton kernel, called as `kernel(grid, *arguments)`. It sees every tensor as contiguous.

    It is compiled once for each choice of constants and of arguments that are None. Sizes and addresses
    play no part, so a new batch never compiles anything.
    """

    def __init__(self, function: Callable[..., None], warps: int) -> None:
        parameters = inspect.signature(function).parameters.values()
        varying = [each.name for each in parameters if each.annotation is not tl.constexpr]
        self.jitted = triton.jit(function, do_not_specialize=varying)
        # Backward recomputes values and branches on them, so every kernel must round them alike.
        self.options = {"num_warps": warps, "enable_fp_fusion": False}

    def __call__(self, grid: tuple[int, ...], *arguments: Any) -> None:
        if 0 in grid:
            return
        packed = [each.contiguous() if isinstance(each, Tensor) else each for each in arguments]
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device_of(next(each for each in packed if isinstance(each, Tensor))):
            self.jitted[grid](*packed, **self.options)


def kernel(warps: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    return lambda function: Kernel(function, warps)


def blocks(count: int, size: tl.constexpr) -> int:
    return -(-count // size.value)


def all_float32(like: Tensor, *others: Tensor | None) -> bool:
    """Whether the others are float32 on the same device. Under autocast, some may be narrower."""
    return all(
        each is None or (each.dtype == torch.float32 and each.device == like.device) for each in others
    )


def as_matrix(values: Tensor) -> Tensor:
    return values.reshape(len(values), values.shape[1:].numel())
