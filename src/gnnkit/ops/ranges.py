"""Gathering the rows of some graphs from arrays that hold many graphs end to end."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gnnkit.data.records import Array


class Ranges:
    """The rows `offsets[m]:offsets[m + 1]` of each member m. Sizes come from the host, so nothing waits."""

    def __init__(self, offsets: Array, members: Array, device: torch.device) -> None:
        self._starts = offsets[members].astype(np.int64)
        ends = np.concatenate([[0], np.cumsum(offsets[members + 1] - self._starts)])
        self.total = int(ends[-1])
        self.offsets = torch.from_numpy(ends).to(device, non_blocking=True)

    @cached_property
    def _owner(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff(), output_size=self.total)

    @cached_property
    def _rows(self) -> Tensor:
        device = self.offsets.device
        jumps = torch.from_numpy(self._starts).to(device, non_blocking=True) - self.offsets[:-1]
        return torch.arange(self.total, device=device) + jumps.index_select(0, self._owner)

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
