import numpy as np

from gnnkit.batching.samplers.layered import Hop, Layered
from gnnkit.batching.samplers.sampler import LargeGraph
from gnnkit.core.spec import Settings
from gnnkit.data.records import Array


class NodeWise(Layered):
    """(P h)_v = (deg_v / k) sum over k distinct drawn neighbours u of P_vu h_u  (Hamilton et al. 2017).

    Unbiased. GCN's self loop is always kept, and is not one of the k.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int, *, fanouts: tuple[int, ...]) -> None:
        super().__init__(graph, settings, seed)
        self.fanouts = fanouts

    def weigh(self, hop: Hop, random: np.random.Generator) -> Array:
        block, rows = hop.block, hop.row_of_entry
        fanout = self.fanouts[min(hop.depth, len(self.fanouts) - 1)]
        loop = (block.indices == hop.nodes[rows]) & self.self_loops
        # Shuffle each row, its loop last, and keep the first few.
        order = np.lexsort((random.random(len(rows)) + loop, rows))
        drawn = np.empty(len(rows), bool)
        drawn[order] = np.arange(len(rows)) - block.indptr[rows] < fanout
        degree = np.diff(block.indptr)[rows] - self.self_loops
        return block.data * np.where(loop, 1, drawn * np.maximum(degree / fanout, 1))
