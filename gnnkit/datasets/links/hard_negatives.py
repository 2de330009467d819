"""The negatives of HeaRT (Li et al. 2023): for each end of a link, the nodes most like a partner."""

import numpy as np
from scipy import sparse, stats

from gnnkit.core.errors import InputError
from gnnkit.core.progress import track
from gnnkit.data.records import Array

_TELEPORT = 0.15
_WALK_STEPS = 40  # the longer walks weigh 0.85 ** 40, under 0.2% together
_VALUES_AT_ONCE = 2**21


def adjacency(nodes: int, links: Array) -> sparse.csr_array:
    ends = np.concatenate([links, links[:, ::-1]]).T
    return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(nodes, nodes))


class Likeness:
    """Resource allocation and personalised PageRank in the training graph, and the cosine of `x`."""

    def __init__(self, nodes: int, train: Array, x: Array | None) -> None:
        self.nodes, self._adjacency = nodes, adjacency(nodes, train)
        self._walk = sparse.diags_array(1 / np.maximum(self._adjacency.sum(1), 1)) @ self._adjacency
        self._unit = None
        if x is not None:
            rows = np.nan_to_num(x.reshape(nodes, -1).astype(np.float64))
            self._unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)

    def scores(self, ends: Array) -> list[Array]:
        """An [ends, nodes] array for each measure."""
        start = np.zeros((self.nodes, len(ends)))
        start[ends, np.arange(len(ends))] = _TELEPORT
        visits, onward = start, (1 - _TELEPORT) * self._walk.T.tocsr()
        for _ in range(_WALK_STEPS):
            visits = onward @ visits
            visits += start
        measures = [(self._adjacency[ends] @ self._walk).toarray(), visits.T]
        measures += [] if self._unit is None else [self._unit[ends] @ self._unit.T]
        # Equal scores must tie, in whatever order a machine has summed them.
        return [each.astype(np.float32) for each in measures]


def hard_negatives(
    likeness: Likeness, links: Array, known: Array, per_end: int, random: np.random.Generator
) -> Array:
    """[links, negatives, 2]. No pair of `known` is among them, nor the link that they stand against."""
    barred = adjacency(likeness.nodes, known) + sparse.eye_array(likeness.nodes)
    ends, place = np.unique(links, return_inverse=True)
    free = likeness.nodes - 1 - barred.sum(1)[ends]
    per_end = min(per_end, int(free.min()))
    if per_end < 1:
        cause = f"node {ends[free.argmin()]} is linked to every other, so its links have no hard negatives"
        raise InputError(f"{cause}; use --set negatives=random", about="negatives")
    pieces = []
    with track("hard negatives: nodes", len(ends)) as progress:
        for some in np.array_split(ends, min(1 + len(ends) * likeness.nodes // _VALUES_AT_ONCE, len(ends))):
            order = _likeliest_first(likeness.scores(some), barred[some].toarray() > 0, random)
            pieces.append(order[:, : per_end + 1].copy())
            progress.advance(len(some))
    # One more than is needed, since the link's own other end may be among them.
    others = np.concatenate(pieces)[place.reshape(links.shape)]
    kept = np.argsort(others == links[:, ::-1, None], axis=2, kind="stable")[:, :, :per_end]
    pairs = np.stack(np.broadcast_arrays(links[:, :, None], np.take_along_axis(others, kept, 2)), axis=-1)
    return np.sort(pairs, axis=-1).reshape(len(links), 2 * per_end, 2)


def _likeliest_first(measures: list[Array], barred: Array, random: np.random.Generator) -> Array:
    """By a node's best rank. Ties, and the nodes that no measure scores above 0, are in random order."""
    nodes = barred.shape[1]
    best = np.full(barred.shape, nodes + 1.0)
    for scores in measures:
        ranks = stats.rankdata(-np.where(barred, 0, scores), method="min", axis=1)
        best = np.where(scores > 0, np.minimum(best, ranks), best)
    return np.argsort(np.where(barred, np.inf, best + random.random(best.shape)), axis=1)
