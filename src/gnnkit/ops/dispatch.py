"""Chooses the backend for a call."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnnkit.core.spec import Backend
from gnnkit.ops import reference


def implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any]:
    """The backend's own version of an operation on tensors like this one, or else the reference."""
    return fused_implementation(operation, backend, like) or getattr(reference, operation)


def fused_implementation(operation: str, backend: Backend, like: Tensor) -> Callable[..., Any] | None:
    if backend == "dgl":
        return _lookup("dgl", operation)
    if backend == "auto" and like.dtype == torch.float32 and like.is_cpu:
        return _lookup("cpu", operation)
    return None


@functools.cache
def _lookup(module: str, operation: str) -> Callable[..., Any] | None:
    return getattr(importlib.import_module(f"gnnkit.ops.{module}"), operation, None)


def expect_rows(name: str, values: Tensor | None, rows: int, of: str) -> None:
    """Kernels check no bounds, so a tensor of the wrong length must stop here."""
    if values is not None and (values.dim() == 0 or values.shape[0] != rows):
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but needs a row for each of {rows} {of}")
