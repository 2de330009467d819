"""The precision of a GPU's matrix products. Everything else is always float32."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Precision

_FIRST_WITH_BOTH = (8, 0)  # the compute capability of Ampere
_PRODUCTS = {functional.linear, torch.einsum, torch.matmul, torch.mm, torch.bmm, torch.addmm}
_PRODUCTS |= {Tensor.__matmul__, Tensor.matmul, Tensor.mm, Tensor.bmm}


def check_precision(precision: Precision, device: torch.device) -> None:
    if precision == "float32":
        return
    refusal = f"setting train.precision = {precision!r} has no effect"
    if device.type != "cuda":
        raise InputError(f"{refusal} on the CPU, which always trains in float32")
    if torch.cuda.get_device_capability(device) < _FIRST_WITH_BOTH:
        raise InputError(
            f"{refusal} on {torch.cuda.get_device_name(device)}; it needs compute capability 8.0"
        )


def products_in(precision: Precision) -> AbstractContextManager[Any]:
    """float32 changes nothing here, since a run has turned TF32 off already."""
    if precision == "float32":
        return nullcontext()
    return tf32(allowed=True) if precision == "tf32" else _Bfloat16Products()


@contextmanager
def tf32(*, allowed: bool) -> Iterator[None]:
    """For cuBLAS and for cuDNN, where torch allows it unless told otherwise.

    torch 2.9 added a second set of switches, and raises where the two disagree. So both are set.
    """
    matmul: Any = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn
    newer: list[Any] = [matmul, cudnn.conv, cudnn.rnn] if hasattr(cudnn, "conv") else []
    with ExitStack() as undo:
        for switches in newer:
            undo.callback(setattr, switches, "fp32_precision", switches.fp32_precision)
        for older, default in ((matmul, False), (cudnn, True)):
            undo.callback(setattr, older, "allow_tf32", _allows_tf32(older, default))
            older.allow_tf32 = allowed
        for switches in newer:
            switches.fp32_precision = "tf32" if allowed else "ieee"
        yield


def _allows_tf32(switches: Any, default: bool) -> bool:
    try:
        return switches.allow_tf32
    except RuntimeError:  # the caller has set only the newer switch
        return default


class _Bfloat16Products(TorchFunctionMode):
    """Autocast would leave the results in bf16, and so sum over edges and norms in it too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        tensors = [each for each in args if isinstance(each, Tensor)] if func in _PRODUCTS else []
        if kwargs or not tensors or any(each.dtype != torch.float32 for each in tensors):
            return func(*args, **(kwargs or {}))
        return func(*(each.bfloat16() if isinstance(each, Tensor) else each for each in args)).float()
