"""Metrics of how links rank among negatives, as OGB's evaluators define them.

`links` are [links] scores. `negatives` are [negatives], shared by all links, or [links, negatives].
"""

import numpy as np

from gnnkit.data.records import Array


def ranks(links: Array, negatives: Array) -> Array:
    """1, plus the negatives that score higher, plus half of those that tie."""
    if negatives.ndim == 2:
        return 1 + ((negatives > links[:, None]).sum(1) + (negatives >= links[:, None]).sum(1)) / 2
    ordered = np.sort(negatives)
    return 1 + len(ordered) - (ordered.searchsorted(links) + ordered.searchsorted(links, "right")) / 2


def mrr(links: Array, negatives: Array) -> float:
    return float(np.mean(1 / ranks(links, negatives)))


def hits(k: int, links: Array, negatives: Array) -> float:
    """The share that ranks k-th or better; with shared negatives, that scores above the k-th best of them."""
    if negatives.ndim == 2:
        return float(np.mean(ranks(links, negatives) <= k))
    return 1.0 if len(negatives) < k else float(np.mean(links > np.sort(negatives)[-k]))
