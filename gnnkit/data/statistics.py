"""What `info` measures, in one pass that holds a shard at a time, and what it warns of."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gnnkit.data.columns import lacks_reverse, offsets_at, row_level
from gnnkit.data.dataset import Dataset
from gnnkit.data.leaks import PART_NAMES, Leaks
from gnnkit.data.moments import Moments
from gnnkit.data.records import PARTS, Array, GraphColumns, Part
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Level
from gnnkit.data.typed import TYPE, own_rows, type_names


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

    missing: int = 0
    moments: Moments = field(default_factory=Moments)
    classes: Counter[int] = field(default_factory=Counter)

    @property
    def known(self) -> int:
        return int(self.moments.count[0])

    @property
    def figures(self) -> dict[str, float]:
        found = self.moments
        columns = {"mean": found.mean, "std": found.deviation, "min": found.low, "max": found.high}
        return {name: float(each[0]) for name, each in columns.items()}

    def add(self, values: Array, *, categorical: bool) -> None:
        absent = values == MISSING_CLASS if categorical else np.isnan(values)
        self.missing += int(absent.sum())
        values = values[~absent]
        if categorical:
            self.classes.update(dict(enumerate(np.bincount(values.astype(np.int64)).tolist())))
        self.moments.add(values)


@dataclass
class Target:
    """One column of a target field. Its tally under None is of the rows in no part."""

    field: Field
    column: int
    tallies: dict[Part | None, Tally]

    @property
    def name(self) -> str:
        return self.field.column_name(self.column)

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.field.vocabulary[self.column] if self.field.vocabulary else None


@dataclass
class Statistics:
    """Parts are those of fold 0."""

    structure: Structure
    targets: list[Target]
    warnings: list[str]
    types: dict[Level, Counter[str]]  # how many nodes, and edges, each type has


def measure(dataset: Dataset) -> Statistics:
    split, structure, schema = dataset.split(), Structure(), dataset.schema
    types = {level: Counter[str]() for level in LEVELS if type_names(schema, level)}

    def survey(columns: GraphColumns) -> None:
        structure.add(columns)
        for level, counts in types.items():
            names = type_names(schema, level)
            found = np.bincount(columns.fields(level)[TYPE], minlength=len(names))
            counts.update(dict(zip(names, found.tolist(), strict=True)))

    if schema.links:
        survey(dataset.read())
        return Statistics(structure, [], [], types)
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
    leaks, start = Leaks(schema, split.level), 0
    for columns in dataset.shards():
        survey(columns)
        leaks.add(columns)
        stop = start + offsets_at(columns, split.level)[-1]
        for target in targets:
            _tally(target, columns, part_numbers[start:stop], split.level)
        start = stop

    warnings = [f"The {PART_NAMES[part]} part is empty." for part in PARTS if not len(split[part])]
    warnings += leaks.warnings(split)
    if not schema.targets:
        warnings.append("There are no targets, so nothing can be trained on this data.")
    for target in targets:
        warnings += _doubts(target)
    return Statistics(structure, targets, warnings, types)


def _tally(target: Target, columns: GraphColumns, part_numbers: Array, split_level: Level) -> None:
    level, values = row_level(target.field), columns.fields(target.field.level)[target.field.name]
    values = values.reshape(len(values), math.prod(target.field.shape))[:, target.column]
    if split_level == "graph":
        part_numbers = np.repeat(part_numbers, np.diff(offsets_at(columns, level)))
    elif split_level != level:
        part_numbers = np.full(len(values), len(PARTS))
    own = own_rows(target.field, columns.fields(target.field.level))
    values, part_numbers = values[own], part_numbers[own]
    for number, tally in enumerate(target.tallies.values()):
        tally.add(values[part_numbers == number], categorical=target.classes is not None)


def _doubts(target: Target) -> Iterator[str]:
    tallies, name, train = target.tallies.values(), repr(target.name), target.tallies["train"]
    missing, known = sum(tally.missing for tally in tallies), sum(tally.known for tally in tallies)
    if missing:
        yield f"Target {name} is missing for {missing} of {missing + known} {target.field.level}s."
    if (low := train.figures["min"]) == train.figures["max"]:
        value = repr(target.classes[int(low)]) if target.classes else f"{low:g}"
        yield f"Target {name} is constant in the training part: always {value}."
    elif train.known and target.classes:
        unseen = [each for number, each in enumerate(target.classes) if not train.classes[number]]
        if unseen:
            yield f"Target {name} has {len(unseen)} classes with no training example, such as {unseen[0]!r}."
