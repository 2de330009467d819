from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from gnnkit.core.progress import track
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Count
from gnnkit.data.records import Array
from gnnkit.graph import Graph
from gnnkit.models.fitting.node_vectors import FixedVectors
from gnnkit.models.fitting.random_walks import Walker
from gnnkit.models.fitting.skip_gram import train_on_walks
from gnnkit.models.network import Blueprint

_FIRST_RATE, _LAST_RATE = 0.025, 1e-4  # word2vec's
_WALKS_AT_ONCE = 4096
_POOL_PER_NODE = 64  # negatives are picked from a pool, which costs far less than a weighted draw each


class DeepWalk(FixedVectors):
    """Skip-gram on uniform random walks gives each node a vector (Perozzi et al. 2014)."""

    def __init__(
        self,
        plan: Blueprint,
        *,
        walks: Count = 80,
        walk_length: Annotated[int, Meta(ge=2)] = 40,
        window: Count = 10,
        negatives: Count = 5,
    ) -> None:
        super().__init__(plan)
        self.walks, self.walk_length, self.window, self.negatives = walks, walk_length, window, negatives

    def embed(self, g: Graph, seed: int) -> Tensor:
        return torch.from_numpy(self._embed(g, stream(seed, "deepwalk")))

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
