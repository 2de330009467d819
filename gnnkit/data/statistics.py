"""What `info` measures, in one pass that holds a shard at a time, and what it warns of."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gnnkit.data import duplicates
from gnnkit.data.columns import lacks_reverse, offsets_at, row_level
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Array, GraphColumns, Part, Split
from gnnkit.data.schema import MISSING_CLASS, Field, Level

_PART_NAMES = {"train": "training", "val": "validation", "test": "test"}


@dataclass
class Structure:
    min_in_degree: float = math.inf
    max_in_degree: int = 0
    isolated_nodes: int = 0
    self_loops: int = 0
    one_way_edges: int = 0
    graphs_with_one_way_edges: int = 0

    def add(self, columns: GraphColumns) -> None:
        owner = np.repeat(np.arange(len(columns)), np.diff(columns.edge_offsets))
        first, nodes = columns.node_offsets[owner], int(columns.node_offsets[-1])
        src, dst = columns.src + first, columns.dst + first
        incoming, one_way = np.bincount(dst, minlength=nodes), lacks_reverse(src, dst, nodes)
        self.min_in_degree = min(self.min_in_degree, int(incoming.min()))
        self.max_in_degree = max(self.max_in_degree, int(incoming.max()))
        self.isolated_nodes += int((incoming + np.bincount(src, minlength=nodes) == 0).sum())
        self.self_loops += int((src == dst).sum())
        self.one_way_edges += int(one_way.sum())
        self.graphs_with_one_way_edges += len(np.unique(owner[one_way]))


@dataclass
class Tally:
    """The known values of one target in one part: counts of classes, or moments of numbers."""

    known: int = 0
    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    classes: Counter[int] = field(default_factory=Counter)

    @property
    def std(self) -> float:
        return math.sqrt(self.squares / self.known) if self.known else math.nan

    def add(self, values: Array, *, categorical: bool) -> None:
        absent = values == MISSING_CLASS if categorical else np.isnan(values)
        self.missing += int(absent.sum())
        values = values[~absent]
        if not len(values):
            return
        if categorical:
            self.classes.update(dict(enumerate(np.bincount(values.astype(np.int64)).tolist())))
        values = values.astype(np.float64)
        share, shift = len(values) / (self.known + len(values)), float(values.mean()) - self.mean
        self.squares += float(values.var()) * len(values) + shift**2 * self.known * share
        self.mean += shift * share
        self.known += len(values)
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))


@dataclass
class Target:
    """One column of a target field. Its tally under None is of the rows in no part."""

    field: Field
    column: int
    tallies: dict[Part | None, Tally]

    @property
    def name(self) -> str:
        if self.field.columns:
            return self.field.columns[self.column]
        return f"{self.field.name}[{self.column}]" if self.field.width > 1 else self.field.name

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.field.vocabulary[self.column] if self.field.vocabulary else None


@dataclass
class Statistics:
    """Parts are those of fold 0."""

    structure: Structure
    targets: list[Target]
    warnings: list[str]


def measure(dataset: Dataset) -> Statistics:
    split, structure, schema = dataset.split(), Structure(), dataset.schema
    sizes = {"graph": len(dataset), "node": dataset.manifest.nodes, "edge": dataset.manifest.edges}
    part_numbers = np.full(sizes[split.level], len(PARTS), np.int8)
    for number, part in enumerate(PARTS):
        part_numbers[split[part]] = number
    targets = [
        Target(each, column, {part: Tally() for part in (*PARTS, None)})
        for each in schema.targets
        if each.dtype != "str"
        for column in range(math.prod(each.shape))
    ]
    exact, orderless, start = [], [], 0
    for columns in dataset.shards():
        structure.add(columns)
        if split.level == "graph":
            exact.append(duplicates.exact_keys(columns, schema))
            orderless.append(duplicates.orderless_keys(columns, schema))
        stop = start + offsets_at(columns, split.level)[-1]
        for target in targets:
            _tally(target, columns, part_numbers[start:stop], split.level)
        start = stop

    warnings = [f"The {_PART_NAMES[part]} part is empty." for part in PARTS if not len(split[part])]
    if exact:
        warnings += _shared(np.concatenate(exact), np.concatenate(orderless), split)
    if not schema.targets:
        warnings.append("There are no targets, so nothing can be trained on this data.")
    for target in targets:
        warnings += _doubts(target)
    return Statistics(structure, targets, warnings)


def _tally(target: Target, columns: GraphColumns, part_numbers: Array, split_level: Level) -> None:
    level, values = row_level(target.field), columns.fields(target.field.level)[target.field.name]
    values = values.reshape(len(values), math.prod(target.field.shape))[:, target.column]
    if split_level == "graph":
        part_numbers = np.repeat(part_numbers, np.diff(offsets_at(columns, level)))
    elif split_level != level:
        part_numbers = np.full(len(values), len(PARTS))
    for number, tally in enumerate(target.tallies.values()):
        tally.add(values[part_numbers == number], categorical=target.classes is not None)


def _shared(exact: Array, orderless: Array, split: Split) -> Iterator[str]:
    pairs: list[tuple[Part, Part]] = [("val", "train"), ("test", "train"), ("test", "val")]
    for part, other in pairs:
        members = split[part]
        same = np.isin(exact[members], exact[split[other]])
        alike = np.isin(orderless[members], orderless[split[other]]) & ~same
        findings = {
            "are identical to a {} graph": same,
            "look like a {} graph in another node order (1-WL cannot tell them apart)": alike,
        }
        for finding, found in findings.items():
            if found.any():
                yield (
                    f"Shared between splits: {found.sum()} of {len(members)} {_PART_NAMES[part]} graphs "
                    f"{finding.format(_PART_NAMES[other])}; the first is graph {members[found].min()}."
                )


def _doubts(target: Target) -> Iterator[str]:
    tallies, name, train = target.tallies.values(), repr(target.name), target.tallies["train"]
    missing, known = sum(tally.missing for tally in tallies), sum(tally.known for tally in tallies)
    if missing:
        yield f"Target {name} is missing for {missing} of {missing + known} {target.field.level}s."
    if train.known and train.low == train.high:
        value = repr(target.classes[int(train.low)]) if target.classes else f"{train.low:g}"
        yield f"Target {name} is constant in the training part: always {value}."
    elif train.known and target.classes:
        unseen = [each for number, each in enumerate(target.classes) if not train.classes[number]]
        if unseen:
            yield f"Target {name} has {len(unseen)} classes with no training example, such as {unseen[0]!r}."
