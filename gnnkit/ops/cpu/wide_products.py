"""Linear maps with a large weight, by NumPy's BLAS. torch's is MKL, which is slower on AMD's processors."""

import functools
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from gnnkit.ops.cpu.simd.lanes import IS_AMD
from gnnkit.ops.derivatives import first_order

# A smaller weight stays in the cache, where our own kernel is the best.
LEAST_WEIGHTS = (1 << 17) + 1
_LEAST_ROWS = 64


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def suits(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """On one thread only, since the two libraries' pools would spin against each other."""
    if weight.numel() < LEAST_WEIGHTS or x.dim() != 2 or len(x) < _LEAST_ROWS:
        return False
    fits = weight.shape[1:] == x.shape[1:] and (bias is None or bias.shape == weight.shape[:1])
    alike = all(each.dtype == x.dtype and each.is_cpu for each in (weight, bias) if each is not None)
    return fits and alike and torch.get_num_threads() == 1 and IS_AMD


def _product(a: Tensor, b: Tensor) -> Tensor:
    with _blas().limit(limits=1), np.errstate(all="ignore"):
        return torch.from_numpy(a.numpy(force=True) @ b.numpy(force=True))


class WideLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = _product(x, weight.T)
        return out if bias is None else out.add_(bias)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        grad = grad.contiguous()
        return (
            _product(grad, weight) if for_x else None,
            _product(grad.T, x) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )
