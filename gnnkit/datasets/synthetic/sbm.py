"""CLUSTER and its kin: find each node's block, given one marked node in every block."""

from typing import Annotated

import msgspec
import numpy as np

from gnnkit.core.seeds import stream
from gnnkit.data.records import GraphRecord
from gnnkit.datasets.source import IndexedPlan, Request
from gnnkit.datasets.synthetic import blocks
from gnnkit.datasets.synthetic.blocks import Probability, Size

VERSION = 1
OPTIONS = {"n", "seed"}


class Settings(msgspec.Struct, frozen=True):
    blocks: Annotated[int, msgspec.Meta(ge=2)] = 6
    min_size: Size = 5
    max_size: Size = 34
    p: Probability = 0.55
    q: Probability = 0.25


class Clusters(IndexedPlan):
    def __init__(self, request: Request[Settings]) -> None:
        self.seed, self.settings = request.seed, request.settings
        count, largest = self.settings.blocks, self.settings.blocks * self.settings.max_size
        blocks.check_range(self.settings, "min_size", "max_size")
        blocks.check_largest(largest)
        super().__init__(blocks.block_schema(count + 1, count), request.counts())
        self.probabilities = blocks.block_probabilities(count, self.settings.p, self.settings.q)
        self.shard_size = blocks.shard_size(largest)

    def graph(self, index: int) -> GraphRecord:
        rng, settings = stream(self.seed, *self.counts.locate(index)), self.settings
        sizes = rng.integers(settings.min_size, settings.max_size, settings.blocks, endpoint=True)
        labels = np.repeat(np.arange(settings.blocks), sizes)
        marks = np.zeros_like(labels)
        marks[np.cumsum(sizes) - 1] = np.arange(1, settings.blocks + 1)
        order = rng.permutation(len(labels))
        adjacency = blocks.draw_adjacency(rng, labels[order], self.probabilities)
        return blocks.block_graph(adjacency, marks[order], labels[order])


plan = Clusters
