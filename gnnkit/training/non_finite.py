"""Finds the module, and the user's line, at which a NaN or an infinity first appeared."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from gnnkit.batching.batch import Batch
from gnnkit.graph import Graph
from gnnkit.models.network import Network
from gnnkit.nn.modules import OnBackend
from gnnkit.plugins.blame import at_place
from gnnkit.plugins.cells import Place
from gnnkit.plugins.importing import PREFIX
from gnnkit.tasks.task import Task
from gnnkit.training.engines.eager import training_pass


@dataclass(frozen=True)
class Origin:
    operation: str
    module: str | None  # None in the task's loss
    place: Place | None  # the innermost line of a plug-in's own files
    in_gradient: bool = False

    @property
    def cause(self) -> str:
        operation = f"the gradient of {self.operation}" if self.in_gradient else self.operation
        return f"the first NaN or infinity came from {operation} in {self.module or 'the loss'}"

    def __str__(self) -> str:
        return str(at_place(self.cause, self.place)) if self.place else self.cause


def find_origin(network: Network, task: Task, batch: Batch) -> Origin | None:
    """Take the batch through the network in its present mode. None if the loss and gradients are finite."""
    if not all(map(_is_finite, network.parameters())):  # it is too late: their first reader would be blamed
        return None
    tracer = _Tracer(network)
    # Kernels work behind torch's back, where no value could be followed.
    backends = {module: module.backend for module in network.modules() if isinstance(module, OnBackend)}
    try:
        for module in backends:
            module.backend = "torch"
        with torch.set_grad_enabled(network.training), tracer:
            loss, _, outputs = training_pass(network, task, replace(batch, graph=_on_reference(batch.graph)))
        if origin := tracer.origin_among([*outputs.values(), loss]):
            return origin
        if loss.requires_grad:
            loss.backward()
        gradients = (each.grad for each in network.parameters() if each.grad is not None)
        return None if all(map(_is_finite, gradients)) else tracer.of_gradient
    finally:
        network.zero_grad()
        for module, backend in backends.items():
            module.backend = backend


def _on_reference(g: Graph) -> Graph:
    return replace(g, backend="torch", layers=tuple(map(_on_reference, g.layers)))


class _Tracer(TorchFunctionMode):
    """A tensor that is not finite inherits the origin of its inputs, if they have one.

    So what is masked out again, as attention's -inf is, never reaches the loss and is never blamed.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._names = {id(module): name for name, module in network.named_modules()}
        self._origins = WeakTensorKeyDictionary()
        self._watched: set[Any] = set()
        self.of_gradient: Origin | None = None

    def origin_among(self, tensors: Iterable[Tensor]) -> Origin | None:
        return next((self._origins[each] for each in tensors if each in self._origins), None)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        made = list(_floats(args[0] if name == "__setitem__" else result))
        if made and "empty" not in name:
            here = self._here(name.strip("_"))
            origin = self.origin_among(_floats([args, list((kwargs or {}).values())])) or here
            for tensor in made:
                if _is_finite(tensor):
                    self._origins.pop(tensor, None)
                else:
                    self._origins[tensor] = origin
                self._watch(tensor.grad_fn, here)
        return result

    def _here(self, operation: str) -> Origin:
        module, place, frame = None, None, inspect.currentframe()
        while frame is not None and not (module and place):
            if module is None and id(owner := frame.f_locals.get("self")) in self._names:
                name, kind = self._names[id(owner)], type(owner).__name__
                module = f"{name} ({kind})" if name else kind
            if place is None and frame.f_globals.get("__name__", "").startswith(PREFIX):
                place = frame.f_code.co_filename, frame.f_lineno
            frame = None if frame.f_code is training_pass.__code__ else frame.f_back
        return Origin(operation, module, place)

    def _watch(self, node: Any, origin: Origin) -> None:
        """One operation may leave several nodes in the autograd graph."""

        def note(made: tuple[Tensor | None, ...], given: tuple[Tensor | None, ...]) -> None:
            if self.of_gradient is None and not all(map(_is_finite, _floats(made))):
                self.of_gradient = replace(origin, in_gradient=True)

        # A parameter's own node outlives this pass, and would keep the hook.
        if node is not None and node not in self._watched and not hasattr(node, "variable"):
            self._watched.add(node)
            node.register_hook(note)
            for earlier, _ in node.next_functions:
                self._watch(earlier, origin)


def _floats(values: Any) -> Iterator[Tensor]:
    if isinstance(values, (list, tuple)):
        for each in values:
            yield from _floats(each)
    elif isinstance(values, Tensor) and values.is_floating_point() and values.layout == torch.strided:
        yield values


def _is_finite(tensor: Tensor) -> bool:
    return bool(tensor.isfinite().all())
