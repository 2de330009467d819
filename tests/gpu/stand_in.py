"""Capture without a GPU: record the aten calls of a step, and replay them on the same memory.

As in a CUDA graph, a replay runs none of the step's Python, so a number that was baked in, a stale cache
or a replaced tensor gives a wrong result. Whatever would make a GPU's host wait is refused.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_WAITING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.bincount, aten.equal}
_WAITING |= {aten._unique2, aten.unique_consecutive, aten.unique_dim}
_WAITING |= {aten.lift_fresh}  # `torch.tensor(...)`, which is a copy from the host
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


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
            # `data` holds the memory as it is now, whatever later becomes of the tensor.
            self.calls.append((func, *tree_map_only(torch.Tensor, lambda t: t.data, (args, kwargs, result))))
        return result

    @torch.no_grad()
    def play(self):
        for func, args, kwargs, result in self.calls:
            for home, values in zip(_tensors(result), _tensors(func(*args, **kwargs)), strict=True):
                if home.data_ptr() != values.data_ptr():
                    home.copy_(values)


class StandIn:
    def __init__(self):
        self.results = []

    def record(self, work):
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
