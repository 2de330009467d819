"""The choice of the edge to branch on: by what fixing it has gained before, or else by a short trial."""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.relaxation import Optimum, Relaxation, Subproblem

_MOST_PROBED = 8


class Brancher:
    def __init__(self, distances: Array) -> None:
        self._distances = distances
        # For an edge, the rise of the LP's value for each unit by which the edge is pushed down, and up.
        self._rates: dict[tuple[int, int], Array] = {}

    def choose(self, lp: Relaxation, subproblem: Subproblem, optimum: Optimum, gap: float) -> int:
        """A column that is not yet fixed. There must be one."""
        edges, x = subproblem.edges, optimum.x
        free = np.flatnonzero(edges.lower < edges.upper)
        fractional = free[np.abs(x[free] - 0.5) < 0.499]
        if not len(fractional):
            return int(free[np.argmax(x[free])])
        lengths = self._distances[edges.in_lp[fractional, 0], edges.in_lp[fractional, 1]]
        promise = (x[fractional] * (1 - x[fractional])) ** 2 * (lengths + 1)
        probes_left = _MOST_PROBED
        scores = {}
        for column in fractional[np.argsort(-promise, kind="stable")].tolist():
            edge = tuple(edges.in_lp[column].tolist())
            push = np.array([x[column], 1 - x[column]])
            if edge not in self._rates and probes_left:
                probes_left -= 1
                values = np.array([lp.probe(column, value, subproblem.basis) for value in (0, 1)])
                self._rates[edge] = np.clip(values - optimum.value, 0, gap) / push
            if edge in self._rates:
                down, up = np.clip(self._rates[edge] * push, 1e-3 * gap, gap).tolist()
                scores[column] = down * up
        return max(scores, key=scores.__getitem__)
