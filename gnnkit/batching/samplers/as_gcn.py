import numpy as np
import torch
from torch import Tensor, nn

from gnnkit.batching.samplers.layered import Draw, Hop, Layered
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings
from gnnkit.data.records import Array

# A node that could never be drawn would bias the estimate.
_LEAST_IMPORTANCE = 0.01


class Adaptive(Layered):
    """(P h)_v = sum over s draws u of P_vu h_u / (s q_u), q_u ~ |g(x_u)| sum_v P_vu  (Huang et al. 2018).

    Unbiased. The sum is over the nodes v above, and g is linear and starts as the constant 1. It learns
    from the variance of the output layer's estimate, which is added to the loss.
    """

    def __init__(
        self, graph: LargeGraph, settings: Settings, seed: int, *, nodes: int, variance_weight: float
    ) -> None:
        super().__init__(graph, settings, seed)
        self.draws, self.variance_weight = nodes, variance_weight
        self._x = next(
            values.reshape(len(values), -1)
            for field, values in graph.fields.items()
            if (field.level, field.name) == ("node", "x")
        )
        self.weight = nn.Parameter(torch.zeros(self._x.shape[1]))
        self.bias = nn.Parameter(torch.ones(()))
        self._variance: Tensor | None = None

    def _chances(self, hop: Hop) -> tuple[Tensor, Array]:
        """q for each distinct source of the block, and which of them each entry has."""
        sources, column = np.unique(hop.block.indices, return_inverse=True)
        g = self._x[sources].to(self.graph.device) @ self.weight + self.bias
        sums = self.graph.tensor(np.bincount(column, hop.block.data), torch.float64)
        mass = sums * (g.abs() + _LEAST_IMPORTANCE)
        return mass / mass.sum(), column

    @torch.no_grad()
    def weigh(self, hop: Hop, random: np.random.Generator) -> Array:
        learned, column = self._chances(hop)
        chances = learned.cpu().numpy()
        # g is NaN only after the loss was, which the training loop reports at the end of the epoch.
        if not len(chances) or np.isnan(chances).any():
            return np.zeros(len(column))
        return hop.block.data * (random.multinomial(self.draws, chances) / (self.draws * chances))[column]

    def estimate(self, draw: Draw, h: Tensor) -> Tensor:
        total = super().estimate(draw, h)
        if draw.hop.depth == 0:
            # The drawn weights are constants, which makes the gradient for q an unbiased one.
            (chances, column), tensor = self._chances(draw.hop), self.graph.tensor
            entries = tensor(draw.hop.block.data[draw.entries], torch.float32)
            factors = draw.weights * entries / chances.index_select(0, tensor(column[draw.entries])).float()
            second_moment = (factors * h.square().sum(1).index_select(0, draw.graph.src)).sum()
            count = self.draws * len(draw.hop.nodes) * h.shape[1]
            self._variance = (second_moment - total.square().sum()) / count
        return total

    def take_penalty(self) -> Tensor | None:
        variance, self._variance = self._variance, None
        return None if variance is None else self.variance_weight * variance
