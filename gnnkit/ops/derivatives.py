"""Kernels give first derivatives only."""

import functools
from collections.abc import Callable
from typing import Any

import torch


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's `once_differentiable` would let a gradient penalty through as a constant, in silence."""

    @functools.wraps(backward)
    def checked(ctx: Any, *grads: Any) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("gnnkit's kernels have no second derivatives; run with --backend torch")
        return backward(ctx, *grads)

    return checked
