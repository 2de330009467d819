from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch.nn import functional

from gnnkit.batching.batch import BatchSource
from gnnkit.core.progress import track
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Count
from gnnkit.data.records import Array
from gnnkit.graph import Graph
from gnnkit.models.fitting.one_graph import NodeTable
from gnnkit.models.fitting.probe import Probe
from gnnkit.models.fitting.random_walks import Walker
from gnnkit.models.fitting.skip_gram import train_on_walks
from gnnkit.models.network import Blueprint, Network, Output

_FIRST_RATE, _LAST_RATE = 0.025, 1e-4  # word2vec's
_WALKS_AT_ONCE = 4096
_POOL_PER_NODE = 64  # negatives are picked from a pool, which costs far less than a weighted draw each


class DeepWalk(Network):
    """Skip-gram on uniform random walks gives each node a vector (Perozzi et al. 2014).

    The vectors are centred, scaled to length 1 and fixed, and the task trains a head on them.
    """

    def __init__(
        self,
        plan: Blueprint,
        *,
        walks: Count = 80,
        walk_length: Annotated[int, Meta(ge=2)] = 40,
        window: Count = 10,
        negatives: Count = 5,
    ) -> None:
        super().__init__()
        self.walks, self.walk_length, self.window, self.negatives = walks, walk_length, window, negatives
        self.vectors = NodeTable(plan.statistics.max_nodes, plan.width)
        self.probe = Probe(plan)

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        g = next(train.epoch()).graph
        vectors = torch.from_numpy(self._embed(g, stream(seed, "deepwalk")))
        self.vectors.fill(g, functional.normalize(vectors - vectors.mean(0), dim=1))

    def _embed(self, g: Graph, rng: np.random.Generator) -> Array:
        walker, width = Walker(g, rng), self.vectors.rows.shape[1]
        vectors = (rng.random((g.num_nodes, width), np.float32) - 0.5) / width
        if not g.num_edges:
            return vectors
        outputs, connected = np.zeros_like(vectors), np.flatnonzero(walker.degrees)
        pool = walker.negatives(_POOL_PER_NODE * g.num_nodes).astype(np.int32)
        total, done = self.walks * len(connected), 0
        with track("deepwalk: walks", total) as progress:
            for _ in range(self.walks):
                for first in np.array_split(rng.permutation(connected), 1 + len(connected) // _WALKS_AT_ONCE):
                    walks = walker.walks(first, self.walk_length)
                    reaches = rng.integers(1, self.window + 1, walks.shape)
                    negatives = pool[rng.integers(len(pool), size=(*walks.shape, self.negatives))]
                    rates = np.interp(done + np.arange(len(first)), (0, total), (_FIRST_RATE, _LAST_RATE))
                    train_on_walks(vectors, outputs, walks, reaches, negatives, rates)
                    done += len(first)
                    progress.advance(len(first))
        return vectors

    def forward(self, g: Graph) -> Output:
        return self.probe(g, self.vectors(g))
