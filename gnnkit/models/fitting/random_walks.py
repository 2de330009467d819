"""Uniform random walks, and the negative samples that are set against them."""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.graph import Graph


class Walker:
    def __init__(self, g: Graph, rng: np.random.Generator) -> None:
        self.rng = rng
        self.starts, self.degrees = g.in_ptr.cpu().numpy(), g.in_degree.cpu().numpy()
        self.neighbours = g.src.cpu().numpy()

    def walks(self, first: Array, length: int) -> Array:
        """[walks, length] nodes, each a step from i to one of N(i). A walk waits where N(i) is empty."""
        steps = np.tile(first.astype(np.int64), (length, 1))
        for step in range(1, length):
            steps[step] = here = steps[step - 1]
            moving = np.flatnonzero(self.degrees[here])
            here = here[moving]
            steps[step, moving] = self.neighbours[self.starts[here] + self.rng.integers(self.degrees[here])]
        return np.ascontiguousarray(steps.T)

    def negatives(self, count: int) -> Array:
        """Nodes drawn in proportion to degree^0.75."""
        weights = self.degrees**0.75
        return self.rng.choice(len(weights), count, p=weights / weights.sum())
