"""Chooses the backend for a call."""

import functools
import importlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from gnnkit.core.progress import log
from gnnkit.core.spec import Backend
from gnnkit.ops import reference

_TRITON_DEVICES = ("cuda",)

# While a user's code is fused, a kernel's arguments may be lazy tensors.
kernel_wrapper: ContextVar[Callable[..., Any] | None] = ContextVar("kernel_wrapper", default=None)


def implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any]:
    """The backend's own version of an operation on tensors like this one, or else the reference."""
    return fused_implementation(operation, backend, like) or getattr(reference, operation)


def fused_implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any] | None:
    kernel, wrap = _kernel(operation, backend, like), kernel_wrapper.get()
    return wrap(operation, kernel) if kernel and wrap else kernel


def _kernel(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any] | None:
    # torch.func wraps tensors in its own, which no kernel can read.
    if not like.dtype.is_floating_point or torch._C._are_functorch_transforms_active():
        return None
    if backend == "dgl":
        return _lookup("dgl", operation)
    if backend != "auto" or like.dtype != torch.float32:
        return None
    if like.is_cpu:
        return _lookup("cpu", operation)
    if like.device.type in _TRITON_DEVICES and why_no_triton(like.device) is None:
        return _lookup("triton", operation)
    return None


@functools.cache
def why_no_triton(device: torch.device) -> str | None:
    """None if Triton can build and launch a kernel on this device. Otherwise it warns, once."""
    try:
        from gnnkit.ops.triton.segments import segment_sum

        segment_sum(torch.arange(2, device=device), torch.ones(1, 1, dtype=torch.float32, device=device))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # No package, no C compiler, an old GPU: each fails in its own way.
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        log.warning("Triton does not work on %s (%s). torch's own operations take its place: they are "
                    "slower, and their results may not repeat bit for bit.", device, reason)  # fmt: skip
        return reason
    return None


@functools.cache
def _lookup(module: str, operation: str) -> Callable[..., Any] | None:
    kernel = getattr(importlib.import_module(f"gnnkit.ops.{module}"), operation, None)
    if kernel is None or module == "triton":  # whose kernels know autocast, and check their own types
        return kernel
    # A fused operation has no reference of its own, and None sends it to the separate operations.
    plain = getattr(reference, operation, lambda *arguments: None)

    def run(*arguments: Any) -> Any:
        mixed = len(_floating_types(arguments)) > 1 or torch.is_autocast_enabled("cpu")
        return (plain if mixed else kernel)(*arguments)

    return run


def _floating_types(values: tuple[Any, ...]) -> set[torch.dtype]:
    types = set()
    for each in values:
        if isinstance(each, tuple):
            types |= _floating_types(each)
        elif isinstance(each, Tensor) and each.dtype.is_floating_point:
            types.add(each.dtype)
    return types


def as_number(values: Tensor) -> Tensor:
    """Booleans and narrow integers as int64, in which a sum does not wrap around."""
    return values if values.is_floating_point() else values.long()


def as_fraction(values: Tensor) -> Tensor:
    return values if values.is_floating_point() else values.to(torch.get_default_dtype())


def expect_rows(name: str, values: Tensor | None, rows: int, of: str) -> None:
    """Kernels check no bounds, so a tensor of the wrong length must stop here."""
    if values is not None and (values.dim() == 0 or values.shape[0] != rows):
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but needs a row for each of {rows} {of}")
