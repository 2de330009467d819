from collections.abc import Mapping

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from gnnkit.batching.samplers.layered import Draw
from gnnkit.batching.samplers.node_wise import NodeWise
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings
from gnnkit.data.records import Array


class VarianceReduced(NodeWise):
    """P h = P hbar + the node-wise estimate of P (h - hbar)  (Chen, Zhu and Song 2018).

    hbar is each node's last computed state, at first 0, and stays in the host's memory. Unbiased
    whatever hbar is; the variance vanishes as the states settle.

    The layer at depth d reads only nodes within d + 1 steps of a training node, so only those have an hbar.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int, *, fanouts: tuple[int, ...]) -> None:
        super().__init__(graph, settings, seed, fanouts=fanouts)
        self._history: dict[str, Tensor] = {}
        self._reached = within_reach(self.matrix, graph.train, self.depth)
        # A node out of reach borrows a row, whose value then meets no drawn edge.
        self._rows = [(each.cumsum(dtype=np.int32) - 1).clip(min=0) for each in self._reached]

    def estimate(self, draw: Draw, h: Tensor) -> Tensor:
        depth, block = draw.hop.depth, draw.hop.block
        name, row_of = f"history.{depth}", self._rows[depth]
        if name not in self._history:
            self._history[name] = torch.zeros(int(row_of[-1]) + 1, h.shape[1], dtype=h.dtype)
        history, rows = self._history[name], row_of[draw.nodes]
        on_rows = csr_array((block.data, row_of[block.indices], block.indptr), (block.shape[0], len(history)))
        known = torch.zeros_like(h)
        known[: len(draw.hop.nodes)] = torch.from_numpy(on_rows @ history.numpy())
        total = known + super().estimate(draw, h - history[rows].to(h.device))
        history[rows[: draw.valid]] = h.detach()[: draw.valid].cpu()
        return total

    def state(self) -> Mapping[str, Tensor]:
        return self._history

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """A stored history may also have a row for every node."""
        self._history = {}
        for name, values in state.items():
            reached = self._reached[int(name.removeprefix("history."))]
            self._history[name] = values[reached] if len(values) == len(reached) else values.clone()


def within_reach(matrix: csr_array, nodes: Array, steps: int) -> list[Array]:
    """For k from 1 to `steps`, a mask of the nodes with a path of at most k edges to one of `nodes`."""
    reached = np.zeros(matrix.shape[0], bool)
    reached[nodes] = True
    return [reached := reached | (reached @ matrix > 0) for _ in range(steps)]
