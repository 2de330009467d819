"""A stored dataset as the input of `predict`: all of it or one split, with or without its targets."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.columns import offsets_of
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, Part, Split
from gnnkit.data.schema import MISSING_CLASS, Field
from gnnkit.datasets.user.common import Example
from gnnkit.prediction.ensemble import Cell, suffixes
from gnnkit.prediction.inputs import numbered
from gnnkit.prediction.items import Inputs, Item


def stored_inputs(
    dataset: Dataset, target: Field, chosen: tuple[Split, Part] | None, *, with_targets: bool
) -> Inputs:
    """`target` is the run's. Graphs keep their numbers, and go whole through the model."""
    truth = _own_target(dataset, target) if with_targets else None
    graphs, within = _members(dataset, target, *chosen) if chosen else (np.arange(len(dataset)), {})
    examples = (Example(dataset.graph(number)) for number in graphs.tolist())
    inputs = numbered(dataset.schema, examples, target.level, graphs.tolist())

    def items() -> Iterator[Item]:
        for number, item in zip(graphs.tolist(), inputs.items, strict=True):
            assert item.record is not None
            shown = within[number].tolist() if within else range(len(item.rows))
            rows: list[list[Cell]] = [list(item.rows[at]) for at in shown]
            if truth:
                values = item.record.fields(truth.level)[truth.name].reshape(-1, truth.width)
                rows = [[*row, *_cells(truth, values[at])] for row, at in zip(rows, shown, strict=True)]
            yield replace(item, rows=rows, shown=shown)

    added = [f"target{suffix}" for suffix in suffixes(target)] if truth else []
    return replace(inputs, headings=[*inputs.headings, *added], items=items())


def _members(dataset: Dataset, target: Field, split: Split, part: Part) -> tuple[Array, dict[int, Array]]:
    """The graphs that the part touches; and, where it is of nodes or edges, which of each graph's."""
    members = np.sort(split[part])
    if split.level == "graph":
        return members, {}
    if split.level != target.level:
        raise InputError(
            f"{dataset.name} is split by {split.level}, and the run predicts for each {target.level}"
        )
    offsets = offsets_of(dataset.node_counts if split.level == "node" else dataset.edge_counts)
    pieces = np.split(members, np.searchsorted(members, offsets[1:-1]))
    within = {number: piece - offsets[number] for number, piece in enumerate(pieces) if len(piece)}
    return np.array(list(within), int), within


def _own_target(dataset: Dataset, target: Field) -> Field:
    for own in dataset.schema.at(target.level, "target")[-1:]:
        if suffixes(own) == suffixes(target) and bool(own.vocabulary) == bool(target.vocabulary):
            return own
    raise InputError(f"--with-targets: {dataset.name} has no {target.level} targets like the run's")


def _cells(field: Field, values: Array) -> list[Cell]:
    if field.vocabulary:
        pairs = zip(field.vocabulary, values.tolist(), strict=True)
        return [None if number == MISSING_CLASS else names[number] for names, number in pairs]
    # By way of text, so that a float32 reads as it was typed: 0.1, not 0.10000000149.
    return [None if math.isnan(value) else float(str(value)) for value in values]
