"""What a dataset holds: its fields, and the task that its targets set."""

from typing import Literal

import msgspec

Level = Literal["node", "edge", "graph", "link"]
# Those at which fields are stored. A link is a pair of nodes that a split lists.
LEVELS: tuple[Level, ...] = ("node", "edge", "graph")

MISSING_CLASS = -1

# How a network treats a numeric input. In training, each column of a `signless` one gets a random sign. An
# `unevenly-scaled` one is batch-normalised. A `positional` one may get `encoding_share` of the width.
# A `standardised` one is stored raw and may have gaps: a run fills and scales it by its training rows.
# The embeddings of a `glorot` category start small, as Glorot and Bengio's weights, not standard normal.
# One of `eigenpairs` holds eigenvectors and then their eigenvalues, and is read as a set of pairs.
# The category with `types` is the type of each node, or edge, to which a field's `of_type` refers.
Trait = Literal["signless", "unevenly-scaled", "positional", "standardised", "glorot", "eigenpairs", "types"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One named array with a row for each node, edge or graph.

    A model sees every field whose role is `input` (the main one is named `x`) and never sees a
    `target` (named `y`). An `extra` is kept for plots and scoring, such as a tour or a SMILES string.

    A field with `vocabulary` holds category numbers: one tuple of names for each column, so `shape`
    is `()` or `(len(vocabulary),)`. A missing class is `MISSING_CLASS`, and a missing number is NaN.
    """

    name: str
    level: Level
    role: Literal["input", "target", "extra"]
    dtype: str  # a NumPy name such as "float32", or "str"
    shape: tuple[int, ...] = ()
    vocabulary: tuple[tuple[str, ...], ...] | None = None
    columns: tuple[str, ...] | None = None
    row_per_node: bool = False  # a graph's field that is as long as the graph has nodes: a tour
    traits: tuple[Trait, ...] = ()
    positive: tuple[int, ...] | None = None  # of each target column's two classes; None: always the second
    of_type: int | None = None  # only the rows of this type hold values; see `gnnkit.data.typed`

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def key(self) -> str:
        return f"{self.level}.{self.name}"

    @property
    def holds_types(self) -> bool:
        return "types" in self.traits

    @property
    def may_have_gaps(self) -> bool:
        return self.role != "input" or "standardised" in self.traits

    def column_name(self, column: int) -> str:
        if self.columns:
            return self.columns[column]
        return f"{self.name}[{column}]" if self.width > 1 else self.name

    def positive_class(self, column: int) -> int | None:
        """The class whose F1 and probability are given, where the column has two."""
        if not self.vocabulary or len(self.vocabulary[column]) != 2:
            return None
        return self.positive[column] if self.positive else 1


LINK_TARGET = Field("y", "link", "target", "int64", vocabulary=(("0", "1"),))


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    """The fields of every graph, and how predictions of the targets are trained and scored.

    `metric` names one of `gnnkit.tasks.metrics.METRICS`.
    `target_scaling` is fitted on the training split: `standard` centres and scales for training only,
    and `max` divides by the signed maximum for training and scoring alike.
    With `balanced_targets`, the epoch is chosen by the targets' scores on that scale, not in their units.
    With `links`, the one target is whether two nodes are linked. It has no field: the split lists the pairs.
    """

    fields: tuple[Field, ...]
    metric: str | None = None
    target_scaling: Literal["none", "standard", "max"] = "none"
    balanced_targets: bool = False
    links: bool = False

    @property
    def format_version(self) -> int:
        """The earliest version of the dataset and checkpoint formats that can hold it."""
        if self.links or any(field.holds_types for field in self.fields):
            return 3
        marked = any(
            field.positive or {"standardised", "glorot"} & set(field.traits) for field in self.fields
        )
        return 2 if marked or self.balanced_targets else 1

    def at(self, level: Level, role: str | None = None) -> tuple[Field, ...]:
        return tuple(f for f in self.fields if f.level == level and role in (None, f.role))

    @property
    def target_kind(self) -> str:
        return "links" if self.links else "classes" if self.targets[0].vocabulary else "numbers"

    @property
    def targets(self) -> tuple[Field, ...]:
        return (LINK_TARGET,) if self.links else tuple(f for f in self.fields if f.role == "target")


def numbered(count: int) -> tuple[tuple[str, ...], ...]:
    """The vocabulary of one column whose categories have no names but their numbers."""
    return (tuple(map(str, range(count))),)
