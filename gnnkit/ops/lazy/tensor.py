"""The tensor that users' code holds in place of an array with a row for each edge.

Once anything needs its values it is made real, together with its views, and from then on only stands for
that real tensor. So writes, aliases and random numbers behave as they always do.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gnnkit.ops.lazy import plain
from gnnkit.ops.lazy.expressions import Node, program_of
from gnnkit.ops.lazy.layouts import Shape
from gnnkit.ops.lazy.scope import Scope, is_in_custom_function

_PROPERTIES = ("shape", "dtype", "device", "ndim", "layout", "is_cpu", "is_cuda", "is_sparse", "is_nested")
METADATA: set[Any] = {getattr(Tensor, name).__get__ for name in (*_PROPERTIES, "requires_grad")}
METADATA |= {
    Tensor.size,
    Tensor.dim,
    Tensor.numel,
    Tensor.__len__,
    Tensor.is_floating_point,
    Tensor.is_complex,
}
METADATA |= {torch.numel, torch.is_floating_point}
# These ask for the gradient at the tensor itself, which a kernel that read its expression never forms.
_WATCHING = {Tensor.register_hook, Tensor.retain_grad, Tensor.grad_fn.__get__, Tensor.backward}  # type: ignore[union-attr]
_WATCHING |= {torch.autograd.grad, torch.autograd.backward}


class CannotFuse(RuntimeError):
    """It is too late to give plain torch's answer. The comparison before training meets this first."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, which fusion cannot follow; --backend torch turns it off")


class Deferred:
    """A lazy tensor's state. A view has the tensor that it came from, and the call that made it."""

    def __init__(
        self, scope: Scope, node: Node, shape: Shape, base: "Deferred | None" = None, replay: Any = None
    ) -> None:
        self.scope, self.node, self.shape, self.base, self.replay = scope, node, shape, base, replay
        self.value: Tensor | None = None
        self.version = 0
        self.views: list[weakref.ref[Deferred]] = []
        self.is_bypassed = self.is_watched = False
        if base is not None:
            base.views.append(weakref.ref(self))

    @property
    def root(self) -> "Deferred":
        return self if self.base is None else self.base.root

    @property
    def has_aliases(self) -> bool:
        return self.base is not None or any(view() for view in self.views)

    def note_bypass(self) -> None:
        if self.node.learned:
            self.root.is_bypassed = True

    def real(self) -> Tensor:
        if self.value is None:
            root = self.root
            with self.scope.as_entered():
                values = self.scope.values(root.node, root.shape[0])
                # Not a view, as plain torch's result would not be.
                same = values.shape == root.shape
                root._become(values if same else torch.ops.aten._unsafe_view(values, root.shape))
        assert self.value is not None
        return self.value

    def _become(self, value: Tensor) -> None:
        """Views follow at once, since one that is really a copy must not see later writes."""
        self.value, self.version = value, value._version
        for reference in self.views:
            if view := reference():
                view._become(view.replay(value))


class LazyTensor(Tensor):
    deferred: Deferred
    first_node: Node  # whose gradient this object's own place in the autograd graph gives

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call_on_real(func, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """TorchScript and C++ come here, after autograd has recorded the call."""
        if func.is_view or func._schema.is_mutable:
            raise CannotFuse(f"compiled code calls {func} on gathered rows")
        return func(*_mapped(_values_only, args), **_mapped(_values_only, kwargs or {}))


def _shell(shape: Shape, device: torch.device) -> LazyTensor:
    shell: Any = Tensor._make_wrapper_subclass(LazyTensor, shape, dtype=torch.float32, device=device)
    torch._C._set_throw_on_mutable_data_ptr(shell)  # it has no memory for an extension to read
    return shell


class _Handle(torch.autograd.Function):
    """Serves what takes a lazy tensor without asking, as a user's own autograd function does."""

    @staticmethod
    def forward(ctx: Any, deferred: Deferred, *learned: Tensor) -> Tensor:
        ctx.node, ctx.edges = deferred.node, deferred.shape[0]
        return _shell(deferred.shape, learned[0].device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        program, tensors = program_of(ctx.node, ctx.edges)
        found = dict(zip(map(id, tensors), plain.gradients(program, tensors, gradient), strict=True))
        return None, *(found[each] for each in ctx.node.learned)


def lazy_tensor(deferred: Deferred) -> LazyTensor:
    learned = deferred.node.learned.values()
    lazy = (
        _Handle.apply(deferred, *learned) if learned else _shell(deferred.shape, deferred.scope.graph.device)
    )
    lazy.deferred, lazy.first_node = deferred, deferred.node
    return lazy


def state_of(lazy: LazyTensor) -> Deferred:
    """Call it with torch functions turned off."""
    if lazy._version:
        raise CannotFuse("an autograd function of the model's own writes to gathered rows in place")
    return lazy.deferred


def is_deferred(value: Any) -> bool:
    return type(value) is LazyTensor and value.deferred.value is None and value.deferred.scope.is_open


def real(values: Any) -> Any:
    """With each lazy tensor among them made real."""
    return _mapped(_real, values)


def _real(lazy: LazyTensor) -> Tensor:
    with torch._C.DisableTorchFunction():
        deferred = state_of(lazy)
        if is_in_custom_function() and deferred.scope.has_gradients:
            _note_use_of_handle(lazy)
    return deferred.real()


def _values_only(lazy: LazyTensor) -> Tensor:
    """Nothing is kept, since autograd records nothing here."""
    with torch._C.DisableTorchFunction():
        deferred = state_of(lazy)
        _note_use_of_handle(lazy)
        if deferred.value is not None:
            return deferred.value
        return plain.evaluate(*program_of(deferred.node, deferred.shape[0])).reshape(deferred.shape)


def _note_use_of_handle(lazy: LazyTensor) -> None:
    deferred, value = lazy.deferred, lazy.deferred.value
    is_changed = lazy.first_node is not deferred.node
    if value is not None:
        is_changed |= value._version != deferred.version or value.requires_grad != lazy.requires_grad
    takes_gradient = lazy.requires_grad or (deferred.node.learned if value is None else value.requires_grad)
    if takes_gradient and (is_changed or deferred.root.is_watched):
        raise CannotFuse("gathered rows get a hook or are changed in place, and then go to compiled code or "
                         "an autograd function of the model's own")  # fmt: skip
    deferred.note_bypass()


def _watched(lazy: LazyTensor) -> Tensor:
    root = lazy.deferred.root
    if root.is_bypassed:
        raise CannotFuse("the gradient at gathered rows is asked for after they were used")
    root.is_watched = True
    return _real(lazy)


def call_on_real(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if func in METADATA and is_deferred(args[0]):
        with torch._C.DisableTorchFunction():
            return func(*args, **kwargs)
    make_real = _watched if func in _WATCHING else _real
    real_args = _mapped(make_real, args)
    result = func(*real_args, **_mapped(make_real, kwargs))
    return args[0] if args and result is real_args[0] else result


def _mapped(function: Callable[[LazyTensor], Tensor], values: Any) -> Any:
    kind = type(values)
    if kind is LazyTensor:
        return function(values)
    if kind is tuple or kind is list:
        return kind([_mapped(function, each) for each in values])
    if kind is dict:
        return {key: _mapped(function, each) for key, each in values.items()}
    if isinstance(values, tuple) and hasattr(kind, "_make"):
        return kind._make([_mapped(function, each) for each in values])
    return values
