"""Which part each of the user's graphs, nodes or edges belongs to, as positions in `PARTS`."""

from collections.abc import Iterable

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.cells import is_gap
from gnnkit.data.records import PARTS, Array, Split
from gnnkit.data.schema import Level
from gnnkit.data.splits import Counts, stratified_order

NO_PART = -1
RATIO = Counts(80, 10, 10)

SPELLINGS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}


def part_named(text: str) -> int:
    if text.lower() not in SPELLINGS:
        raise ValueError(f"{text[:40]!r} is not a part of a split: write train, val or test")
    return SPELLINGS[text.lower()]


def part_or_none(text: str) -> int:
    """For the nodes or edges of a large graph, most of which may be in no part."""
    return NO_PART if is_gap(text) else part_named(text)


def names_parts(values: Iterable[str]) -> bool:
    """Whether a column with these values is a split, whatever its heading."""
    parts = {SPELLINGS.get(value.lower()) for value in values if value}
    return None not in parts and len(parts) > 1


def as_split(parts: Array, level: Level) -> Split:
    train, val, test = (np.flatnonzero(parts == number) for number in range(len(PARTS)))
    return Split(train, val, test, level)


def random_parts(classes: Array, seed: int) -> Array:
    """80/10/10, with the classes in about equal shares in each. Fewer than three all go to training."""
    parts = np.zeros(len(classes), np.int8)
    if len(classes) >= len(PARTS):
        counts, order = RATIO.dividing(len(classes)), stratified_order(classes, seed, "split")
        parts[order[: counts.test]] = 2
        parts[order[counts.test : counts.test + counts.val]] = 1
    return parts


def with_validation(parts: Array, classes: Array | None = None) -> Array:
    """Where a file has just training and test parts, a ninth of the first validates, as in 80/10/10."""
    train = np.flatnonzero(parts == 0)
    if len(train) < 2 or (parts == 1).any() or not (parts == 2).any():
        return parts
    order = stratified_order(np.zeros(len(train)) if classes is None else classes[train], 0, "split")
    parts = parts.copy()
    parts[train[order[: max(len(train) * RATIO.val // (RATIO.train + RATIO.val), 1)]]] = 1
    return parts


def scaffold_parts(scaffolds: Array, seed: int) -> Array:
    """Whole scaffolds, the commonest first, fill training, then validation, then test (Wu et al. 2018)."""
    _, group_of, sizes = np.unique(scaffolds, return_inverse=True, return_counts=True)
    counts = RATIO.dividing(len(scaffolds))
    room, parts = [counts[part] for part in PARTS], np.empty(len(sizes), np.int8)
    for group in np.lexsort([stream(seed, "split").permutation(len(sizes)), -sizes]):
        fitting = (number for number, free in enumerate(room) if free >= sizes[group])
        parts[group] = next(fitting, room.index(max(room)))
        room[parts[group]] -= sizes[group]
    if len(np.unique(parts)) < len(PARTS):
        raise InputError(f"the molecules have too few scaffolds ({len(sizes)}) to fill three parts")
    return parts[group_of]


def capped(parts: Array, classes: Array, train: int) -> Array:
    """Which graphs `--n` keeps: the earliest of each part, taken from its classes in proportion."""
    full, kept = Counts.of(as_split(parts, "graph")), np.zeros(len(parts), bool)
    if not full.train:
        raise InputError("--n counts training graphs, and the split has none")
    for number, part in enumerate(PARTS):
        members = np.flatnonzero(parts == number)
        progress = np.empty(len(members))
        for value in np.unique(classes[members]):
            alike = classes[members] == value
            progress[alike] = np.arange(alike.sum()) / alike.sum()
        kept[members[np.argsort(progress, kind="stable")[: full.scaled(train)[part]]]] = True
    return kept
