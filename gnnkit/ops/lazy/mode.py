"""Turns fusion on for one call of a user's code. Nothing is patched, so nothing outlasts the call."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnkit.core.runs import Fusion
from gnnkit.graph import Graph
from gnnkit.ops import dispatch, reference
from gnnkit.ops.lazy import arithmetic, composites, edges, maps, shapes  # noqa: F401 - they fill the table of calls
from gnnkit.ops.lazy.account import current_account
from gnnkit.ops.lazy.calls import ON_ANY, ON_LAZY
from gnnkit.ops.lazy.operands import Declined, need
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.tensor import METADATA, CannotFuse, LazyTensor, call_on_real, is_deferred, real

# Their reference versions make only calls that an expression can take in.
_FUSED_BY_REFERENCE = ("aggregate", "propagate", "gated_mean", "linear")
_GATHERS = ("gather_src", "gather_dst", "lookup")
# These take any object as their data, so torch does not say whether it is lazy.
_CONSTRUCTORS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
_CONSTRUCTORS |= {torch.sparse_coo_tensor, torch.sparse_csr_tensor, torch.sparse_csc_tensor}


class _Fusing(TorchFunctionMode):
    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self.scope, self.account = scope, current_account.get()
        if self.account:
            scope.done = self.account.done

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        has_lazy = LazyTensor in types or func in _CONSTRUCTORS
        handler = (ON_LAZY if has_lazy else ON_ANY).get(func)
        if handler is not None and not torch.compiler.is_compiling() and self.scope.is_as_entered():
            try:
                with torch._C.DisableTorchFunctionSubclass():
                    return handler(self.scope, *args, **kwargs)
            except Declined:
                pass
            except TypeError as error:
                if not _is_of_arguments(error):
                    raise
        if not has_lazy:
            return func(*args, **kwargs)
        if self.account and func not in METADATA:
            return self.account.falling_back(func, args, kwargs)
        return call_on_real(func, args, kwargs)

    def around(self, operation: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(self._call_operation, operation, kernel)

    def _call_operation(self, operation: str, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """One of gnnkit's own kernels, which need real tensors."""
        scope = self.scope
        is_fused = operation in _FUSED_BY_REFERENCE if scope.has_kernels else operation == "linear"
        if is_fused and scope.is_as_entered() and any(map(is_deferred, arguments)):
            return getattr(reference, operation)(*arguments)
        if self.account and any(map(is_deferred, arguments)):
            return self.account.falling_back(kernel, arguments, {}, f"ops.{operation}")
        arguments = real(arguments)
        with torch._C.DisableTorchFunction():
            if operation in _GATHERS and scope.is_as_entered():
                with suppress(Declined):
                    return self._gather(operation, kernel, *arguments)
            return kernel(*arguments)

    def _gather(self, operation: str, kernel: Callable[..., Any], first: Any, second: Tensor) -> Tensor:
        if operation == "lookup":
            need(self.scope.has_kernels)
            return edges.gather(self.scope, first, second)
        index = first.src if operation == "gather_src" else first.dst
        return edges.gather(self.scope, second, index, functools.partial(kernel, first))


def _is_of_arguments(error: TypeError) -> bool:
    """A lazy version names only the arguments that it knows, so `out=` and the like do not bind."""
    return "argument" in str(error)


def call_fused(fusion: Fusion, g: Graph, call: Callable[[], Any]) -> Any:
    """What it returns is real. A lazy tensor that the call keeps elsewhere becomes so when it is read."""
    if dispatch.kernel_wrapper.get() is not None:
        return call()
    mode = _Fusing(Scope(g, has_kernels=fusion == "kernels" and g.src.is_cpu))
    token = dispatch.kernel_wrapper.set(mode.around)
    try:
        with mode:
            returned = call()
    except SystemError as error:  # as torch's C++ hands on an exception that it did not expect
        raise (error.__cause__ if isinstance(error.__cause__, CannotFuse) else error) from None
    finally:
        mode.scope.is_open = False
        dispatch.kernel_wrapper.reset(token)
    return real(returned)
