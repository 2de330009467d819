"""Finding cuts that an LP solution violates: among those that served before, and afresh."""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.combs import violated_combs
from gnnkit.tsp.branch_and_cut.cuts import HANDLE, Cuts, activities
from gnnkit.tsp.branch_and_cut.dominoes import fingerprints
from gnnkit.tsp.branch_and_cut.subtours import spanning_tree_sides, violated_subtours
from gnnkit.tsp.branch_and_cut.support import TOLERANCE, shrink, support_of

_MIN_VIOLATION = 5e-4
_WORTH_REUSING = 0.01
_POOL_SIZE = 1000
_MOST_FROM_POOL = 30
_ENOUGH_FROM_POOL = 10


class Separator:
    def __init__(self, n: int, rng: np.random.Generator) -> None:
        self._n, self._rng = n, rng
        self._pool = Cuts(np.zeros((0, n), np.int64), np.zeros((0, n), np.int8), np.zeros(0))

    def remember(self, cuts: Cuts) -> None:
        """Keep cuts for other branches of the search. The longest unused make room."""
        older = ~np.isin(fingerprints(self._pool.labels), fingerprints(cuts.labels))
        self._pool = cuts + self._pool[np.flatnonzero(older)[: max(_POOL_SIZE - len(cuts), 0)]]

    def violated(self, edges: Array, x: Array, *, subtours_only: bool) -> Cuts:
        """At least one cut, if `x` violates any subtour inequality."""
        used = x > TOLERANCE
        violation = self._pool.rhs - activities(self._pool.labels, edges[used], x[used])
        worst = np.argsort(-violation, kind="stable")[: 0 if subtours_only else _MOST_FROM_POOL]
        known = self._pool[worst[violation[worst] > _WORTH_REUSING]]

        graph, node_of = shrink(support_of(self._n, edges[used], x[used]))
        labels = violated_subtours(graph).take(node_of, axis=1) * np.int64(HANDLE)
        if len(known) < _ENOUGH_FROM_POOL and not subtours_only:
            labels = np.concatenate([labels, violated_combs(graph, node_of, self._rng)])
        fresh = _cuts_of(labels, edges)
        cuts = known + fresh[fresh.rhs - activities(fresh.labels, edges[used], x[used]) > _MIN_VIOLATION]
        return cuts[np.sort(np.unique(fingerprints(cuts.labels), return_index=True)[1])]


def first_cuts(distances: Array, tour: Array, edges: Array) -> Cuts:
    """The subtour cuts across a spanning tree's edges that a good tour crosses just twice.

    Cities near one line need a whole chain of these, which separation would find one in each round.
    """
    sides = spanning_tree_sides(distances)
    along = sides[:, tour]
    crossings, sizes = (along != np.roll(along, 1, axis=1)).sum(axis=1), sides.sum(axis=1)
    useful = (crossings == 2) & (np.minimum(sizes, len(tour) - sizes) > 2)
    return _cuts_of(sides[useful] * np.int64(HANDLE), edges)


def _cuts_of(labels: Array, edges: Array) -> Cuts:
    # A handle and its complement make the same cut. Pricing is quicker with the smaller.
    labels[2 * np.count_nonzero(labels & HANDLE, axis=1) > labels.shape[1]] ^= HANDLE
    return Cuts.from_labels(labels, edges)
