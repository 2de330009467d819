"""Links: unordered pairs of two different nodes, as [links, 2] arrays with the lower node first."""

import re

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array


def link_keys(pairs: Array) -> Array:
    """Numbers the pairs without gaps: (0, 1), (0, 2), (1, 2), (0, 3) and so on. A loop gets -1."""
    pairs = np.asarray(pairs, np.int64)
    low, high = np.minimum(pairs[..., 0], pairs[..., 1]), np.maximum(pairs[..., 0], pairs[..., 1])
    return np.where(low < high, high * (high - 1) // 2 + low, -1)


def links_of(keys: Array) -> Array:
    high = ((1 + np.sqrt(1 + 8.0 * keys)) / 2).astype(np.int64)
    high -= high * (high - 1) // 2 > keys  # the root may have been rounded either way
    high += high * (high + 1) // 2 <= keys
    return np.stack([keys - high * (high - 1) // 2, high], axis=-1)


def hits_at(metric: str) -> int | None:
    """The K of a metric named `hits@K`."""
    named = re.fullmatch(r"hits@([1-9][0-9]{0,8})", metric)
    return int(named[1]) if named else None


def check_links(links: Array, nodes: int) -> None:
    keys = link_keys(links)
    if links.min() < 0 or links.max() >= nodes or keys.min() < 0 or len(np.unique(keys)) < len(keys):
        raise InputError("a link must join two different nodes of the graph, and stand in one part only")


class NonLinks:
    """The pairs of a graph that are none of `links`, to be drawn uniformly."""

    def __init__(self, nodes: int, links: Array) -> None:
        taken = np.unique(link_keys(links))
        self.count = nodes * (nodes - 1) // 2 - len(taken)
        self._free_below = taken - np.arange(len(taken))

    def draw(self, random: np.random.Generator, count: int, *, distinct: bool = False) -> Array:
        places = random.choice(self.count, count, replace=not distinct)
        return links_of(places + self._free_below.searchsorted(places, "right"))
