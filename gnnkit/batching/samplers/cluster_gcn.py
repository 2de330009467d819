import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, tril

from gnnkit.batching.batch import Batch
from gnnkit.batching.samplers.sampler import LargeGraph, Sampler
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Settings
from gnnkit.data.columns import offsets_of, rows_of
from gnnkit.data.records import Array


class Clusters(Sampler):
    """A batch is the subgraph induced by a few random METIS parts  (Chiang et al. 2019).

    Layers see it as a graph of its own, with its own degrees, so it is biased. Every training node comes
    once an epoch, and every batch has one.
    """

    def __init__(
        self, graph: LargeGraph, settings: Settings, seed: int, *, part_size: int, parts_per_batch: int
    ) -> None:
        super().__init__(graph, settings, seed)
        part_of = partition(graph, math.ceil(graph.num_nodes / part_size))
        self._members, self._offsets = np.argsort(part_of, kind="stable"), offsets_of(np.bincount(part_of))
        self._labelled = np.unique(part_of[graph.train])
        self._unlabelled = np.setdiff1d(part_of, self._labelled)
        self.parts_per_batch = parts_per_batch

    def __len__(self) -> int:
        parts = len(self._labelled) + len(self._unlabelled)
        return min(math.ceil(parts / self.parts_per_batch), len(self._labelled))

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        random, count = stream(self.seed, "shuffle", number), len(self)
        order = np.concatenate([random.permutation(each) for each in (self._labelled, self._unlabelled)])
        for step in range(count):
            parts = order[step::count][: self.parts_per_batch]
            yield self._induced(np.sort(self._members[rows_of(self._offsets, parts)]))

    def _induced(self, nodes: Array) -> Batch:
        graph = self.graph
        edges = np.r_[rows_of(graph.in_ptr, nodes)]
        rows = np.arange(len(nodes)).repeat(graph.in_ptr[nodes + 1] - graph.in_ptr[nodes])
        sources = nodes.searchsorted(graph.src[edges]).clip(max=len(nodes) - 1)
        inside = nodes[sources] == graph.src[edges]
        in_ptr = offsets_of(np.bincount(rows[inside], minlength=len(nodes)))
        subgraph = graph.subgraph(nodes, sources[inside], in_ptr, edges[inside])
        return Batch(subgraph, graph.targets(nodes, len(nodes)))


def partition(graph: LargeGraph, parts: int) -> Array:
    """Each node's part. METIS takes only undirected graphs without loops or doubled edges."""
    import pymetis

    shape = graph.num_nodes, graph.num_nodes
    directed = csr_array((np.ones(len(graph.src), bool), graph.src, graph.in_ptr), shape=shape, copy=True)
    lower = tril(directed + directed.T, -1, "csr")
    undirected = lower + lower.T
    adjacency = pymetis.CSRAdjacency(undirected.indptr, undirected.indices)
    return np.asarray(pymetis.part_graph(parts, adjacency, options=pymetis.Options(seed=1)).vertex_part)
