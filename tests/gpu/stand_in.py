"""Capture without a GPU: capture the aten calls of a step, and replay them on the same memory.

As in a CUDA graph, a replay runs none of the step's Python, so a number that was baked in, a stale cache
or a replaced tensor gives a wrong result. Whatever would make a GPU's host wait is refused.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_WAITING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.bincount, aten.equal}
_WAITING |= {aten._unique2, aten.unique_consecutive, aten.unique_dim}
_WAITING |= {aten.lift_fresh}  # `torch.tensor(...)`, which is a copy from the host
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return [tensor for part in parts for tensor in _tensors(part)]


def _memory(value):
    """`data` holds a tensor's memory as it is now, whatever later becomes of the tensor."""
    if isinstance(value, (list, tuple)):
        return [_memory(each) for each in value]
    return value.data if isinstance(value, torch.Tensor) else value


def _waits(func, args, kwargs):
    if func.overloadpacket in _INDEXING:
        return any(each.dtype == torch.bool for each in _tensors(args[1]))
    if func is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    return func.overloadpacket in _WAITING


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if _waits(func, args, kwargs):
            raise RuntimeError(f"{func} makes the host wait")
        result = func(*args, **kwargs)
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            kept = {name: _memory(value) for name, value in kwargs.items()}
            self.calls.append((func, _memory(args), kept, _memory(_tensors(result))))
        return result

    @torch.no_grad()
    def play(self):
        for func, args, kwargs, homes in self.calls:
            for home, values in zip(homes, _tensors(func(*args, **kwargs)), strict=True):
                if home.data_ptr() != values.data_ptr():
                    home.copy_(values)


class StandIn:
    def __init__(self):
        self.results = []

    def capture(self, work):
        work()
        with Tape() as tape:
            result = work()
        self.results += _tensors(result)

        def replay():
            for earlier in self.results:  # the graphs of one pool may overwrite each other's results
                earlier.fill_(torch.nan)
            tape.play()
            return result

        return replay
