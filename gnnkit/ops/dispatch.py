"""Chooses the backend for a call."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnnkit.core.progress import log
from gnnkit.core.spec import Backend
from gnnkit.ops import reference

_TRITON_DEVICES = ("cuda",)


def implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any]:
    """The backend's own version of an operation on tensors like this one, or else the reference."""
    return fused_implementation(operation, backend, like) or getattr(reference, operation)


def fused_implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any] | None:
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
    return getattr(importlib.import_module(f"gnnkit.ops.{module}"), operation, None)


def expect_rows(name: str, values: Tensor | None, rows: int, of: str) -> None:
    """Kernels check no bounds, so a tensor of the wrong length must stop here."""
    if values is not None and (values.dim() == 0 or values.shape[0] != rows):
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but needs a row for each of {rows} {of}")
