"""PATTERN: find the nodes of a fixed pattern that is planted in a block model."""

import msgspec
import numpy as np

from gnnkit.core.seeds import stream
from gnnkit.data.records import Array, GraphRecord
from gnnkit.datasets.source import IndexedPlan, Request
from gnnkit.datasets.synthetic import blocks
from gnnkit.datasets.synthetic.blocks import Probability, Size

VERSION = 1
OPTIONS = {"n", "seed"}

FEATURES = 3


class Settings(msgspec.Struct, frozen=True):
    blocks: Size = 5
    min_size: Size = 5
    max_size: Size = 34
    p: Probability = 0.5
    q: Probability = 0.35
    patterns: Size = 100
    min_pattern_size: Size = 5
    max_pattern_size: Size = 34
    pattern_p: Probability = 0.5  # inside a pattern
    pattern_q: Probability = 0.5  # between a pattern and the background


class Patterns(IndexedPlan):
    """Graph k of each part holds pattern k modulo their number, so a small set has them all too."""

    def __init__(self, request: Request[Settings]) -> None:
        super().__init__(blocks.block_schema(FEATURES, 2), request.counts())
        self.seed, self.settings = request.seed, request.settings
        settings = self.settings
        blocks.check_range(settings, "min_size", "max_size")
        blocks.check_range(settings, "min_pattern_size", "max_pattern_size")
        largest = settings.blocks * settings.max_size + settings.max_pattern_size
        blocks.check_largest(largest)
        self.shard_size = blocks.shard_size(largest)
        self.probabilities = blocks.block_probabilities(settings.blocks + 1, settings.p, settings.q)
        self.probabilities[-1, :] = self.probabilities[:, -1] = settings.pattern_q
        self._patterns: dict[int, tuple[Array, Array]] = {}

    def pattern(self, number: int) -> tuple[Array, Array]:
        """A pattern's adjacency and features."""
        if number not in self._patterns:
            rng, settings = stream(self.seed, "pattern", number), self.settings
            size = rng.integers(settings.min_pattern_size, settings.max_pattern_size, endpoint=True)
            adjacency = blocks.draw_adjacency(rng, np.zeros(size, int), np.array([[settings.pattern_p]]))
            self._patterns[number] = adjacency, rng.integers(FEATURES, size=size)
        return self._patterns[number]

    def graph(self, index: int) -> GraphRecord:
        part, position = self.counts.locate(index)
        rng, settings = stream(self.seed, part, position), self.settings
        pattern, pattern_features = self.pattern(position % settings.patterns)
        sizes = rng.integers(settings.min_size, settings.max_size, settings.blocks, endpoint=True)
        block = np.repeat(np.arange(settings.blocks + 1), [*sizes, len(pattern)])
        order = rng.permutation(len(block))
        adjacency = blocks.draw_adjacency(rng, block[order], self.probabilities)
        features = rng.integers(FEATURES, size=len(block))
        planted = np.argsort(order)[-len(pattern) :]
        adjacency[np.ix_(planted, planted)] = pattern
        features[planted] = pattern_features
        return blocks.block_graph(adjacency, features, (block[order] == settings.blocks).astype(np.int64))


plan = Patterns
