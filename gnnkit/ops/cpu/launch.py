"""Compiling kernels, and running them on torch's tensors with torch's thread count."""

import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from gnnkit.core.compiling import compiled
from gnnkit.data.records import Array
from gnnkit.graph import Graph
from gnnkit.ops.scout import only_notes

# Kernels check their own shapes, and keep no array past their return: reference counts would only cost.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
# Python never calls these, and building its way in would take most of their time to compile.
_INNER = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_ONLY_PRANGE = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call. LLVM inlines it."""
    return register_jitable(**_INNER, forceinline=True)(function)


def routine(function: Callable[..., Any]) -> Any:
    """A function for kernels to call that is too long to copy into each."""
    return register_jitable(**_INNER)(function)


def serial(function: Callable[..., Any]) -> Any:
    """A loop for Python to call, on one thread."""
    return compiled(**_OPTIONS)(function)


class Kernel:
    """A loop `for part in prange(len(bounds) - 1)`, whose parts write to separate memory.

    One part runs as a plain loop, which compiles faster and wakes no thread.
    """

    def __init__(self, function: Any) -> None:
        self._serial = serial(function)
        # numba's disk cache tells functions apart by name, not by their options.
        twin = types.FunctionType(function.__code__, function.__globals__, function.__name__)
        twin.__qualname__ = f"{function.__qualname__}_threaded"
        threaded = {"_nrt": True, "parallel": dict.fromkeys(_ONLY_PRANGE, False)}
        self._threaded = compiled(**_OPTIONS | threaded)(twin)

    def __call__(self, bounds: Array, *arguments: Any) -> None:
        arrays = [each.numpy(force=True) if isinstance(each, Tensor) else each for each in arguments]
        if only_notes(self._serial, self._threaded, (bounds, *arrays)):
            return
        if len(bounds) <= 2:
            self._serial(bounds, *arrays)
            return
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        self._threaded(bounds, *arrays)
        # Where the two share one OpenMP pool, numba leaves its own count behind.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)


def values_of(tensor: Tensor) -> Array:
    """The same memory, as an array."""
    return tensor.numpy(force=True)


def packed(values: Tensor | None) -> Tensor | None:
    return None if values is None else values.contiguous()


def even_bounds(rows: int) -> Array:
    """One run of rows for each thread."""
    parts = torch.get_num_threads()
    return np.array([rows * part // parts for part in range(parts + 1)])


def balanced_bounds(pointers: Array) -> Array:
    """One run of segments for each thread, with about the same number of segments plus entries in each."""
    parts, segments = torch.get_num_threads(), len(pointers) - 1
    if parts == 1:
        return np.array([0, segments])
    work = pointers + np.arange(segments + 1)
    return np.searchsorted(work, np.arange(parts + 1) * work[-1] // parts)


def node_bounds(g: Graph) -> Array:
    return balanced_bounds(g.in_ptr.numpy())


def whole_graph_bounds(g: Graph) -> Array:
    """Runs of nodes that no edge leaves, so that a thread may write to the sources of its edges."""
    starts = g.node_ptr.numpy()
    return starts[np.searchsorted(starts, node_bounds(g))]
