"""PyG's networks through `torch.compile`, with shapes that may change from batch to batch."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from benchmarks.training import in_pyg
from benchmarks.training.peer import Inputs


@dataclass
class Structure:
    """What the networks read of a PyG batch, as plain tensors that the compiler can trace."""

    edge_index: Tensor
    batch: Tensor
    ptr: Tensor
    # The first layer leaves these for the others.
    adjacency: tuple[Tensor, ...] | None = None
    place: Tensor | None = None

    def __contains__(self, name: str) -> bool:
        return getattr(self, name) is not None

    @property
    def num_graphs(self) -> int:
        return self.ptr.shape[0] - 1


def traceable(batch: Any) -> Inputs:
    return Inputs(Structure(batch.edge_index, batch.batch, batch.ptr), batch.x, batch.edge_attr, batch.y)


class Training(in_pyg.Training):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.network.compile(dynamic=True)

    def unpack(self, batch: Any) -> Inputs:
        return traceable(batch)
