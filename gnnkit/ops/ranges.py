"""Gathering the rows of some graphs from arrays that hold many graphs end to end."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gnnkit.data.records import Array


def upload(values: Array, device: torch.device) -> Tensor:
    """By way of pinned memory, since a copy from any other makes the host wait for the GPU."""
    on_host = torch.from_numpy(values)
    return (on_host.pin_memory() if device.type == "cuda" else on_host).to(device, non_blocking=True)


class Ranges:
    """The rows `offsets[m]:offsets[m + 1]` of each member m. Sizes come from the host, so nothing waits.

    To take rows on another device, `move` it there first.
    """

    _moved_starts: Tensor

    def __init__(self, offsets: Array, members: Array) -> None:
        self._starts = offsets[members].astype(np.int64)
        ends = np.concatenate([[0], np.cumsum(offsets[members + 1] - self._starts)])
        self.total = int(ends[-1])
        self.offsets = torch.from_numpy(ends)

    @staticmethod
    def move(many: Sequence["Ranges"], device: torch.device) -> None:
        """All of them in one copy."""
        arrays = [array for each in many for array in (each.offsets.numpy(), each._starts)]
        moved = upload(np.concatenate(arrays), device).split([len(array) for array in arrays])
        for each, offsets, starts in zip(many, moved[::2], moved[1::2], strict=True):
            each.offsets, each._moved_starts = offsets, starts

    @cached_property
    def _owner(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff(), output_size=self.total)

    @cached_property
    def _rows(self) -> Tensor:
        jumps = self._moved_starts - self.offsets[:-1]
        return torch.arange(self.total, device=jumps.device) + jumps.index_select(0, self._owner)

    def take(self, values: Tensor) -> Tensor:
        if not values.is_cpu:
            return values.index_select(0, self._rows)
        from gnnkit.ops.cpu.ranges import take

        return take(values, self._starts, self.offsets.numpy())

    def take_shifted(self, numbers: Tensor, shifts: Tensor) -> Tensor:
        """Node numbers that count within each graph, as int64 that count within the batch."""
        if not numbers.is_cpu:
            return self.take(numbers) + shifts.index_select(0, self._owner)
        from gnnkit.ops.cpu.ranges import take_shifted

        return take_shifted(numbers, self._starts, self.offsets.numpy(), shifts.numpy())
