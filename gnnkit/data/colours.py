"""Weisfeiler-Lehman colour refinement (1-WL), with two ways to name the colours.

`NUMBERED` sorts, so no two colours collide, but a number means something only among the graphs refined
together. `HASHED` gives a subtree the same 64 bits anywhere. Checkpoints hold those, so they must not change.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gnnkit.data.records import Array


class Palette(NamedTuple):
    of_messages: Callable[[Array, Array, Array], Array]  # from the nodes' colours, `src` and the edges' tags
    of_multisets: Callable[[Array, Array, Array], Array]  # from values, their runs' offsets, each run's own


def refinements(palette: Palette, colours: Array, src: Array, in_ptr: Array, tags: Array) -> Iterator[Array]:
    """The colours of rounds 0, 1, 2 and so on, without end.

    A node's next colour is its own with the multiset of (colour, edge's tag) over its neighbours.
    """
    while True:
        yield colours
        colours = palette.of_multisets(palette.of_messages(colours, src, tags), in_ptr, colours)


def number_rows(rows: Array) -> Array:
    """Equal rows of a matrix get equal numbers, counted from 0."""
    numbers = np.zeros(len(rows), np.int64)
    if rows.size:
        order = np.lexsort(rows.T)
        ordered = rows[order]
        numbers[order[1:]] = np.cumsum((ordered[1:] != ordered[:-1]).any(axis=1))
    return numbers


def number_multisets(values: Array, starts: Array, own: Array) -> Array:
    """Runs of values get equal numbers when their multisets and their `own` agree."""
    sizes = np.diff(starts)
    values = values[np.lexsort([values, np.repeat(np.arange(len(sizes)), sizes)])]
    numbers, used = np.empty(len(sizes), np.int64), 0
    for size in np.unique(sizes):
        runs = np.flatnonzero(sizes == size)
        rows = np.column_stack([own[runs], values[starts[runs, np.newaxis] + np.arange(size)]])
        numbers[runs] = used + number_rows(rows)
        used = numbers[runs].max() + 1
    return numbers


def scramble(words: Array) -> Array:
    """SplitMix64: a one-to-one map under which every input bit moves every output bit."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def hash_rows(columns: Iterable[Array], rows: int) -> Array:
    """The columns hold whole numbers."""
    hashes = scramble(np.zeros(1, np.uint64))
    for column in columns:
        hashes = scramble(hashes + column.astype(np.uint64))
    return np.broadcast_to(hashes, rows)


def hash_multisets(values: Array, starts: Array, own: Array) -> Array:
    """The values must be hashes themselves, as they are only summed."""
    running = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(values, out=running[1:])
    return scramble(scramble(own) + np.diff(running[starts]))


NUMBERED = Palette(
    lambda colours, src, tags: colours[src] * (tags.max(initial=0) + 1) + tags, number_multisets
)
HASHED = Palette(lambda colours, src, tags: scramble(scramble(colours)[src] + tags), hash_multisets)
