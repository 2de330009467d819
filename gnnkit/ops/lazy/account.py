"""What was fused in a pass, and what each call that was left to torch cost."""

import inspect
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gnnkit.ops.lazy.tensor import LazyTensor, call_on_real, is_deferred

Stack = tuple[tuple[str, int], ...]  # files and lines, the innermost last


@dataclass
class Account:
    done: Counter[str] = field(default_factory=Counter)
    # CPU seconds to make the arguments real and to call, forward and backward, by the call's name and place.
    seconds: dict[tuple[str, Stack], float] = field(default_factory=dict)

    def falling_back(self, func: Any, args: Any, kwargs: dict[str, Any], name: str | None = None) -> Any:
        given = [each for each in torch.utils._pytree.tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if not any(map(is_deferred, given)):
            return call_on_real(func, args, kwargs)
        frames = reversed(list(traceback.walk_stack(inspect.currentframe())))
        key = name or _name_of(func), tuple((frame.f_code.co_filename, line) for frame, line in frames)
        first_node, started = torch.autograd._get_sequence_nr(), time.process_time()
        with torch._C.DisableTorchFunction():
            result = call_on_real(func, args, kwargs)
            self._add(key, time.process_time() - started)
            made = [each.deferred.value for each in given if type(each) is LazyTensor]
            made += [each for each in torch.utils._pytree.tree_leaves(result) if type(each) is Tensor]
            self._time_backward(key, [each.grad_fn for each in made if each is not None], first_node)
        return result

    def _add(self, key: tuple[str, Stack], seconds: float) -> None:
        self.seconds[key] = self.seconds.get(key, 0.0) + seconds

    def _time_backward(self, key: tuple[str, Stack], nodes: list[Any], first_node: int) -> None:
        """Of the autograd nodes that the call added."""
        seen = set()
        while nodes:
            node = nodes.pop()
            if node is None or node in seen or hasattr(node, "variable") or node._sequence_nr() < first_node:
                continue
            seen.add(node)
            node.register_prehook(lambda *_: self._add(key, -time.process_time()))
            node.register_hook(lambda *_: self._add(key, time.process_time()))
            nodes += [earlier for earlier, _ in node.next_functions]


def _name_of(func: Any) -> str:
    name = getattr(func, "__name__", str(func))
    return func.__self__.__name__ if name == "__get__" else name.removeprefix("__").removesuffix("__")


current_account: ContextVar[Account | None] = ContextVar("current_account", default=None)


@contextmanager
def accounting() -> Iterator[Account]:
    token = current_account.set(account := Account())
    try:
        yield account
    finally:
        current_account.reset(token)
