"""Exact Weisfeiler-Lehman colour refinement. Colours are numbered by sorting, so none collide."""

from fractions import Fraction
from typing import Literal

import numpy as np

from gnnkit.data.columns import offsets_of
from gnnkit.data.records import Array, GraphColumns
from gnnkit.features import overlap

Weights = Literal["omega", "p"]


def number_rows(rows: Array) -> Array:
    """Equal rows of a matrix get equal numbers, counted from 0."""
    numbers = np.zeros(len(rows), np.int64)
    if rows.size:
        order = np.lexsort(rows.T)
        ordered = rows[order]
        numbers[order[1:]] = np.cumsum((ordered[1:] != ordered[:-1]).any(axis=1))
    return numbers


def number_multisets(values: Array, sizes: Array, own: Array) -> Array:
    """Consecutive runs of `sizes` values get equal numbers when their multisets and their `own` agree."""
    values = values[np.lexsort([values, np.repeat(np.arange(len(sizes)), sizes)])]
    starts, numbers, used = offsets_of(sizes), np.empty(len(sizes), np.int64), 0
    for size in np.unique(sizes):
        runs = np.flatnonzero(sizes == size)
        rows = np.column_stack([own[runs], values[starts[runs, np.newaxis] + np.arange(size)]])
        numbers[runs] = used + number_rows(rows)
        used = numbers[runs].max() + 1
    return numbers


def edge_ends(graphs: GraphColumns) -> tuple[Array, Array]:
    """Sources and destinations, numbered through all the graphs."""
    first_node = np.repeat(graphs.node_offsets[:-1], np.diff(graphs.edge_offsets))
    return first_node + graphs.src, first_node + graphs.dst


def refine(graphs: GraphColumns, colours: Array, tags: Array) -> tuple[Array, int]:
    """Each graph's class once the colours are stable, and the rounds that those classes needed.

    A node's next colour is its own with the multiset of (colour, edge's tag) over its neighbours.
    """
    src, dst = edge_ends(graphs)
    degrees, sizes = np.bincount(dst, minlength=len(colours)), np.diff(graphs.node_offsets)
    tag_count = tags.max(initial=0) + 1
    classes = number_multisets(colours, sizes, np.zeros_like(sizes))
    done = needed = 0
    while classes.max() + 1 < len(graphs):
        refined = number_multisets(colours[src] * tag_count + tags, degrees, colours)
        if refined.max() == colours.max():
            break
        colours, before, done = refined, classes, done + 1
        classes = number_multisets(colours, sizes, before)
        needed = done if classes.max() > before.max() else needed
    return classes, needed


def structural_tags(graphs: GraphColumns, weights: Weights, lambda_: int) -> Array:
    """Edges get equal numbers when GraphSNN's omega, or its share P of a node's total, is equal exactly."""
    counts = overlap.compute(graphs)
    kinds = number_rows(counts)
    examples = counts[np.unique(kinds, return_index=True)[1]].tolist()
    omega = [Fraction(edges * nodes**lambda_, nodes * (nodes - 1)) for nodes, edges in examples]
    if weights == "omega":
        return _number_fractions(omega)[kinds]
    # Nodes whose edges are of the same kinds share a total, so few fractions are ever formed.
    degrees = np.bincount(edge_ends(graphs)[1], minlength=graphs.node_offsets[-1])
    starts, profiles = offsets_of(degrees), number_multisets(kinds, degrees, np.zeros_like(degrees))
    totals = [
        sum(omega[kind] for kind in kinds[starts[node] : starts[node + 1]])
        for node in np.unique(profiles, return_index=True)[1]
    ]
    pairs = np.column_stack([kinds, np.repeat(profiles, degrees)])
    cases = number_rows(pairs)
    examples = pairs[np.unique(cases, return_index=True)[1]].tolist()
    return _number_fractions([omega[kind] / totals[profile] for kind, profile in examples])[cases]


def _number_fractions(fractions: list[Fraction]) -> Array:
    numbers: dict[Fraction, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in fractions], np.int64)
