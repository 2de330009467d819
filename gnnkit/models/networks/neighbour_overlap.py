from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.models.network import Blueprint, Network, Output

_WEIGHTS: dict[str, Callable[[Tensor], Tensor]] = {
    "one": torch.ones_like,
    "log-degree": lambda degrees: 1 / degrees.log(),
    "degree": torch.reciprocal,
}


class NeighbourOverlap(Network):
    """score_ij = the sum over common neighbours k of 1, 1 / log deg_k or 1 / deg_k. Nothing is learned."""

    def __init__(self, plan: Blueprint, *, divisor: Literal["one", "log-degree", "degree"] = "one") -> None:
        super().__init__()
        self.weigh = _WEIGHTS[divisor]

    def forward(self, g: Graph) -> Output:
        assert g.pairs is not None
        rows, shared = ops.common_neighbours(g, g.pairs)
        weights = self.weigh(ops.neighbour_counts(g)[shared].double())
        # Rounded only after the sum, so that equal scores tie in whatever order their terms came.
        return Output({"link": weights.new_zeros(len(g.pairs)).index_add(0, rows, weights).float()[:, None]})
