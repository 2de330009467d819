import numpy as np

from gnnkit.batching.samplers.layered import Hop, Layered
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings
from gnnkit.data.records import Array


class FastGCN(Layered):
    """(P h)_v = sum over s draws u of P_vu h_u / (s q_u), with q_u ~ sum_v P_vu^2  (Chen et al. 2018).

    Unbiased. Draws are from the whole graph, whatever the batch, so rows may end up empty.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int, *, nodes: int) -> None:
        super().__init__(graph, settings, seed)
        squares = np.bincount(self.matrix.indices, np.square(self.matrix.data), graph.num_nodes)
        self.draws, self.chances = nodes, squares / squares.sum()
        self._cumulative = self.chances.cumsum()

    def weigh(self, hop: Hop, random: np.random.Generator) -> Array:
        points = np.sort(random.random(self.draws)) * self._cumulative[-1]
        drawn, sources = self._cumulative.searchsorted(points, "right"), hop.block.indices
        times = drawn.searchsorted(sources, "right") - drawn.searchsorted(sources, "left")
        return hop.block.data * times / (self.draws * self.chances[sources])
