from collections.abc import Mapping

import torch
from torch import Tensor

from gnnkit.batching.samplers.layered import Draw
from gnnkit.batching.samplers.node_wise import NodeWise
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings


class VarianceReduced(NodeWise):
    """P h = P hbar + the node-wise estimate of P (h - hbar)  (Chen, Zhu and Song 2018).

    hbar is each node's last computed state, at first 0, and stays in the host's memory. Unbiased
    whatever hbar is; the variance vanishes as the states settle.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int, *, fanouts: tuple[int, ...]) -> None:
        super().__init__(graph, settings, seed, fanouts=fanouts)
        self._history: dict[str, Tensor] = {}

    def estimate(self, draw: Draw, h: Tensor) -> Tensor:
        name = f"history.{draw.hop.depth}"
        if name not in self._history:
            self._history[name] = torch.zeros(self.graph.num_nodes, h.shape[1], dtype=h.dtype)
        history = self._history[name]
        known = torch.zeros_like(h)
        known[: len(draw.hop.nodes)] = torch.from_numpy(draw.hop.block @ history.numpy())
        total = known + super().estimate(draw, h - history[draw.nodes].to(h.device))
        history[draw.nodes[: draw.valid]] = h.detach()[: draw.valid].cpu()
        return total

    def state(self) -> Mapping[str, Tensor]:
        return self._history

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._history = {name: values.clone() for name, values in state.items()}
