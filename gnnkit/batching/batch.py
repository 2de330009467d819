"""What the training loop consumes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from gnnkit.data.schema import Level
from gnnkit.graph import Graph


@dataclass(frozen=True)
class Batch:
    """`targets[level]` is [rows, columns]. Rows that must not count, such as padding or the nodes of
    another split, hold the missing value: `MISSING_CLASS` or NaN.
    """

    graph: Graph
    targets: dict[Level, Tensor]

    @property
    def device(self) -> torch.device:
        return self.graph.device


class BatchSource(Protocol):
    def __len__(self) -> int:
        """The number of batches in an epoch."""

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        """The same batches whenever it is given the same number, which is what lets a run resume."""
