"""The classes into which exact colour refinement parts graphs, and GraphSNN's weights as tags for it."""

from fractions import Fraction
from typing import Literal

import numpy as np

from gnnkit.data.colours import NUMBERED, number_multisets, number_rows, refinements
from gnnkit.data.columns import edge_ends, in_degrees, offsets_of
from gnnkit.data.records import Array, GraphColumns
from gnnkit.features import overlap

Weights = Literal["omega", "p"]


def refine(graphs: GraphColumns, colours: Array, tags: Array) -> tuple[Array, int]:
    """Each graph's class once the colours are stable, and the rounds that those classes needed."""
    rounds = refinements(NUMBERED, colours, edge_ends(graphs)[0], offsets_of(in_degrees(graphs)), tags)
    classes, needed, highest = np.zeros(len(graphs), np.int64), 0, -1
    for done, refined in enumerate(rounds):
        before, classes = classes, number_multisets(refined, graphs.node_offsets, classes)
        needed = done if classes.max() > before.max() else needed
        if classes.max() + 1 == len(graphs) or refined.max(initial=0) == highest:
            break
        highest = refined.max(initial=0)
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
    degrees = in_degrees(graphs)
    starts = offsets_of(degrees)
    profiles = number_multisets(kinds, starts, np.zeros_like(degrees))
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
