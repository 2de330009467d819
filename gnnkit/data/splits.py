"""How many graphs go to each part, and which."""

from collections.abc import Sequence

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.links import check_links
from gnnkit.data.records import PARTS, Array, Part, Split


class Counts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The sizes of parts that lie one after another: training graphs, then validation, then test."""

    train: int
    val: int
    test: int

    @classmethod
    def of(cls, split: Split) -> "Counts":
        return cls(*(len(split[part]) for part in PARTS))

    def __getitem__(self, part: Part) -> int:
        return int(getattr(self, part))

    @property
    def total(self) -> int:
        return self.train + self.val + self.test

    def scaled(self, train: int) -> "Counts":
        """The same ratio around `train` training graphs, with at least one graph in each part."""
        val, test = (max(1, round(train * size / self.train)) for size in (self.val, self.test))
        return Counts(train, val, test)

    def dividing(self, total: int) -> "Counts":
        """`total` graphs in the same ratio, with at least one in each part."""
        if total < len(PARTS):
            raise InputError(f"{total} graphs are too few for a training, a validation and a test part")
        val, test = (max(1, round(total * size / self.total)) for size in (self.val, self.test))
        return Counts(total - val - test, val, test)

    def capped(self, most: "Counts") -> "Counts":
        return Counts(*(min(self[part], most[part]) for part in PARTS))

    def start(self, part: Part) -> int:
        return sum(self[earlier] for earlier in PARTS[: PARTS.index(part)])

    def locate(self, index: int) -> tuple[Part, int]:
        """The part that graph `index` is in, and its position there."""
        for part in PARTS:
            if index < self[part]:
                return part, index
            index -= self[part]
        raise IndexError("no such graph")

    def split(self) -> Split:
        train, val, test = np.split(np.arange(self.total), [self.train, self.train + self.val])
        return Split(train, val, test)


def stratified_order(classes: Array, seed: int, purpose: str) -> Array:
    """A random order in which every prefix holds the classes in about their overall shares."""
    order = stream(seed, purpose).permutation(len(classes))
    progress = np.empty(len(classes))
    for value in np.unique(classes):
        members = np.flatnonzero(classes[order] == value)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(progress, kind="stable")]


def stratified_folds(classes: Array, folds: int, seed: int) -> list[Split]:
    """Deal each class evenly into `folds` piles. Fold k tests on pile k and validates on the next."""
    if len(classes) < folds:
        raise InputError(f"{len(classes)} graphs are too few for {folds} folds")
    shuffled = stream(seed, "folds").permutation(len(classes))
    pile = np.empty(len(classes), dtype=np.int64)
    pile[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(classes)) % folds
    splits = []
    for fold in range(folds):
        test, val = pile == fold, pile == (fold + 1) % folds
        splits.append(Split(np.flatnonzero(~test & ~val), np.flatnonzero(val), np.flatnonzero(test)))
    return splits


def total_for_folds(train: int, folds: int) -> int:
    """The fewest graphs that leave `train` of them for training in fold 0 of `stratified_folds`."""
    rounds, rest = divmod(train, folds - 2)
    return rounds * folds + (rest + 2 if rest else 0)


def check_splits(splits: Sequence[Split], sizes: dict[str, int]) -> None:
    """Refuse a member that does not exist, or that stands twice in a fold. `sizes` is by level."""
    if len({split.level for split in splits}) != 1:
        raise InputError("a dataset needs at least one split, and all its folds must split the same thing")
    for fold, split in enumerate(splits):
        members = np.concatenate([np.asarray(split[part], dtype=np.int64) for part in PARTS])
        if split.level == "link":
            check_links(members, sizes["node"])
            continue
        size = sizes[split.level]
        outside = members[(members < 0) | (members >= size)]
        if len(outside):
            raise InputError(
                f"fold {fold} names {split.level} {outside[0]}, but they run from 0 to {size - 1}"
            )
        repeated = np.flatnonzero(np.bincount(members) > 1)
        if len(repeated):
            raise InputError(f"fold {fold} names {split.level} {repeated[0]} more than once")
