"""What stands in more than one part of a split, and so makes a held-out score too good."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gnnkit.data import duplicates
from gnnkit.data.columns import edge_ends
from gnnkit.data.records import Array, GraphColumns, Part, Split
from gnnkit.data.schema import Level, Schema

PART_NAMES = {"train": "training", "val": "validation", "test": "test"}

_PAIRS: tuple[tuple[Part, Part], ...] = (("val", "train"), ("test", "train"), ("test", "val"))
_FINDINGS: dict[Level, tuple[str, ...]] = {
    "graph": (
        "are identical to a {} graph",
        "look like a {} graph in another node order (1-WL cannot tell them apart)",
        "differ from a {} graph only in inputs of the whole graph, such as a temperature",
    ),
    "edge": ("join the same two nodes as a {} edge",),
    "node": (),
}


class Leaks:
    """It is shown a dataset's shards in order, and keeps a few keys for each graph or edge."""

    def __init__(self, schema: Schema, level: Level) -> None:
        self.schema, self.level = schema, level
        self._keys: list[tuple[Array, ...]] = []
        self._nodes = 0

    def add(self, columns: GraphColumns) -> None:
        if self.level == "graph":
            orderless = duplicates.orderless_keys(columns, self.schema)
            within = Schema(tuple(f for f in self.schema.fields if f.level != "graph" and f.role == "input"))
            has_own = self.schema.at("graph", "input")
            bare = duplicates.orderless_keys(columns, within) if has_own else orderless
            self._keys.append((duplicates.exact_keys(columns, self.schema), orderless, bare))
        elif self.level == "edge":
            low, high = np.sort(edge_ends(columns), axis=0) + self._nodes
            self._keys.append((high * (high + 1) // 2 + low,))
            self._nodes += int(columns.node_offsets[-1])

    def warnings(self, split: Split) -> Iterator[str]:
        kinds, level = [np.concatenate(each) for each in zip(*self._keys, strict=True)], self.level
        for part, other in _PAIRS:
            members = split[part]
            unreported = np.ones(len(members), bool)
            for finding, keys in zip(_FINDINGS[level], kinds, strict=True):
                found = np.isin(keys[members], keys[split[other]]) & unreported
                unreported &= ~found
                if found.any():
                    yield (
                        f"Shared between splits: {found.sum()} of {len(members)} {PART_NAMES[part]} {level}s "
                        f"{finding.format(PART_NAMES[other])}; the first is {level} {members[found].min()}."
                    )


def leak_notes(shards: Iterable[GraphColumns], schema: Schema, folds: Sequence[Split]) -> list[str]:
    """Of the first fold that has a leak. Without targets there is no score to spoil."""
    if not schema.targets or folds[0].level == "node":
        return []
    leaks = Leaks(schema, folds[0].level)
    for columns in shards:
        leaks.add(columns)
    for number, split in enumerate(folds):
        if found := list(leaks.warnings(split)):
            return [f"In fold {number}: {each}" if number else each for each in found]
    return []
