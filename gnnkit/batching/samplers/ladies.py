import numpy as np

from gnnkit.batching.samplers.layered import Hop, Layered
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings
from gnnkit.data.records import Array


class Ladies(Layered):
    """s distinct nodes a layer, by q_u ~ sum of P_vu^2 over the nodes v above  (Zou et al. 2019).

    The nodes above are kept too. A drawn column is divided by its chance, about s q_u, and each row is
    then scaled to its sum in P. That makes it biased, but exact once s covers every neighbour.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int, *, nodes: int) -> None:
        super().__init__(graph, settings, seed)
        self.draws = nodes

    def weigh(self, hop: Hop, random: np.random.Generator) -> Array:
        block, rows = hop.block, hop.row_of_entry
        sources, column = np.unique(block.indices, return_inverse=True)
        factors = np.ones(len(sources))
        open_ = np.flatnonzero(~np.isin(sources, hop.nodes))
        if len(open_) > self.draws:
            squares = np.bincount(column, np.square(block.data))[open_]
            chances = squares / squares.sum()
            drawn = random.choice(len(open_), self.draws, replace=False, p=chances)
            factors[open_] = 0
            factors[open_[drawn]] = 1 / np.minimum(self.draws * chances[drawn], 1)
        weights = block.data * factors[column]
        wanted, found = (np.bincount(rows, each)[rows] for each in (block.data, weights))
        return weights * wanted / np.where(found > 0, found, 1)
