"""Batches of one graph with the pairs to score. A target is 1 for a link and 0 for a negative."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from gnnkit.batching.batch import Batch
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Backend, TrainSettings
from gnnkit.data.links import NonLinks, link_keys
from gnnkit.data.records import Array
from gnnkit.graph import Graph, offsets

_FEWEST_HIDING_STEPS = 3  # or a small graph would lose most of its edges at every step
_PAIRS_AT_ONCE = 2**16


def laid_out(links: Array, negatives: Array) -> tuple[Array, Array]:
    """Pairs and their targets. Shared negatives follow all the links, and a link's own follow that link."""
    if negatives.ndim == 2:
        return np.concatenate([links, negatives]), np.repeat([1, 0], [len(links), len(negatives)])
    pairs = np.concatenate([links[:, None], negatives], axis=1).reshape(-1, 2)
    return pairs, np.tile(np.repeat([1, 0], [1, negatives.shape[1]]), len(links))


class PairBatches:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def use_backend(self, backend: Backend) -> None:
        self.graph = replace(self.graph, backend=backend)

    @staticmethod
    def batch(graph: Graph, pairs: Array, targets: Array) -> Batch:
        asked, truth = (torch.as_tensor(each, device=graph.device) for each in (pairs, targets[:, None]))
        return Batch(replace(graph, pairs=asked), {"link": truth})


class GivenPairs(PairBatches):
    """In order. Every batch passes the whole graph through the network, so a large graph has large ones."""

    def __init__(self, graph: Graph, pairs: Array, targets: Array) -> None:
        super().__init__(graph)
        self.pairs, self.targets, self.size = pairs, targets, pairs_at_once(graph)

    def __len__(self) -> int:
        return -(-len(self.pairs) // self.size)

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        for start in range(0, len(self.pairs), self.size):
            rows = slice(start, start + self.size)
            yield self.batch(self.graph, self.pairs[rows], self.targets[rows])


def pairs_at_once(graph: Graph) -> int:
    return max(_PAIRS_AT_ONCE, graph.num_nodes + graph.num_edges)


class TrainingLinks(PairBatches):
    """Each link once an epoch, beside fresh negatives. It is told of no held-out link, so it may draw one."""

    def __init__(self, graph: Graph, links: Array, settings: TrainSettings, seed: int) -> None:
        super().__init__(graph)
        self.links, self.settings, self.seed = links, settings, seed
        self._non_links = NonLinks(graph.num_nodes, links)
        self._edge_keys = link_keys(torch.stack([graph.src, graph.dst], dim=1).cpu().numpy())

    def __len__(self) -> int:
        fewest = _FEWEST_HIDING_STEPS if self.settings.hide_links else 1
        return min(max(-(-len(self.links) // self.settings.batch_size), fewest), len(self.links))

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        random = stream(self.seed, "links", number)
        for links in np.array_split(random.permutation(self.links), len(self)):
            negatives = self._non_links.draw(random, self.settings.negatives * len(links))
            graph = self._without(links) if self.settings.hide_links else self.graph
            yield self.batch(graph, *laid_out(links, negatives))

    def _without(self, links: Array) -> Graph:
        g = self.graph
        kept = torch.as_tensor(np.flatnonzero(~np.isin(self._edge_keys, link_keys(links))), device=g.device)
        in_ptr = offsets(torch.bincount(g.dst[kept], minlength=g.num_nodes))
        return replace(g, src=g.src[kept], in_ptr=in_ptr, edge={name: v[kept] for name, v in g.edge.items()})
