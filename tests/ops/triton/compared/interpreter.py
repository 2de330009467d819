"""Makes Triton's interpreter show the faults that a GPU would have, and that it would otherwise hide.

It runs programs one after another on the host's memory, so a stray address or a race can give right answers.
"""

import numpy as np
import torch
from triton.runtime import interpreter


class Accesses:
    """The addresses that one launch reads and writes, each with the program that touched it."""

    def __init__(self, tensors):
        self.spans = np.array([(each.data_ptr(), each.data_ptr() + each.nbytes) for each in tensors])
        self.reads, self.writes = [], []

    def note(self, seen, pointers, mask):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)].astype(
            np.int64
        )
        inside = (addresses[:, None] >= self.spans[:, 0]) & (addresses[:, None] < self.spans[:, 1])
        assert inside.any(1).all(), "an address outside every argument"
        seen.append((addresses, hash(interpreter.interpreter_builder.grid_idx)))

    def assert_no_race(self):
        if not (self.writes and self.reads):
            return
        (written, writer), (read, reader) = map(_flattened, (self.writes, self.reads))
        written, first = np.unique(written, return_index=True)
        assert len(written) == len(writer), "an address written twice"
        shared = np.isin(read, written)
        owner = writer[first[np.searchsorted(written, read[shared])]]
        assert (owner == reader[shared]).all(), "a program reads what another writes"


def _flattened(seen):
    addresses, programs = zip(*seen, strict=True)
    return np.concatenate(addresses), np.repeat(programs, [len(each) for each in addresses])


def watch_memory(patch):
    builder, executor = interpreter.InterpreterBuilder, interpreter.GridExecutor
    load, store, launch = builder.create_masked_load, builder.create_masked_store, executor.__call__
    current = None

    def watched_load(self, pointers, mask, *rest):
        current.note(current.reads, pointers, mask)
        return load(self, pointers, mask, *rest)

    def watched_store(self, pointers, value, mask, *rest):
        current.note(current.writes, pointers, mask)
        return store(self, pointers, value, mask, *rest)

    def watched_launch(self, *arguments, **options):
        nonlocal current
        current = Accesses(filter(torch.is_tensor, arguments))
        # Lanes outside the mask may overflow or divide by zero, as they do silently on a GPU.
        with np.errstate(all="ignore"):
            launch(self, *arguments, **options)
        current.assert_no_race()

    patch.setattr(builder, "create_masked_load", watched_load)
    patch.setattr(builder, "create_masked_store", watched_store)
    patch.setattr(executor, "__call__", watched_launch)


def skip_repeated_setup(patch):
    """The interpreter patches all of `triton.language` at each call of a helper. Once is enough."""
    call, prepared = interpreter.InterpretedFunction.__call__, set()

    def quick_call(self, *arguments, **options):
        if self in prepared:
            return self.rewrite()(*arguments, **options)
        prepared.add(self)
        return call(self, *arguments, **options)

    patch.setattr(interpreter.InterpretedFunction, "__call__", quick_call)
