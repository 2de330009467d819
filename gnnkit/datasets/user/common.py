"""What every import of the user's own files shares: bad rows, the split and `--n`."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any, Literal

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.core.text import counted
from gnnkit.data.cells import in_order, lookalikes
from gnnkit.data.columns import lacks_reverse
from gnnkit.data.leaks import leak_notes
from gnnkit.data.records import PARTS, Array, GraphColumns, GraphRecord, Split
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Level, Schema
from gnnkit.data.typed import own_rows
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.user import one_hot
from gnnkit.datasets.user import splits as own_splits
from gnnkit.datasets.user.copies import Copies
from gnnkit.files.archives import Limits
from gnnkit.files.sheets import Row

OPTIONS = {"n", "seed", "source", "target", "skip_invalid"}

SPLIT = "split"  # in a record, a split that the file gives, as positions in PARTS. It is not stored
MIRRORED = Field("mirrored", "edge", "extra", "bool")  # also tells `predict` to add reverse edges

_FAULTS_KEPT = 20

Task = Literal["auto", "regression", "classification", "multi-label"]


class Settings(Limits, frozen=True):
    split: Literal["auto", "random"] = "auto"
    task: Task = "auto"


@dataclass(frozen=True)
class Example:
    """One graph of a file. With `faults`, the record is what is left without the bad rows, if anything."""

    record: GraphRecord | None
    faults: Sequence[InputError] = ()
    rows: Mapping[Level, Sequence[Row]] = field(default_factory=dict)  # where it came from, in a sheet
    name: str = ""
    scaffold: int = 0


class Reader(ABC):
    schema: Schema
    split_level: Level | None = None  # where its records have the field SPLIT
    folds: Sequence[Split] = ()  # an exported dataset's exact splits, or a file's several
    keeps_schema = False  # it is an exported dataset's, and so is taken as it is

    @abstractmethod
    def examples(self) -> Iterator[Example]:
        """Every graph in order, the same on each call."""

    def changes(self) -> list[str]:
        """How the file was read. It is asked for after the graphs."""
        return []


def with_split(record: GraphRecord, level: Level, parts: Array) -> GraphRecord:
    fields = ({**record.fields(each), **({SPLIT: parts} if each == level else {})} for each in LEVELS)
    return GraphRecord(record.num_nodes, record.src, record.dst, *fields)


def stored_order(record: GraphRecord) -> Array:
    """The order into which the store sorts a record's edges."""
    return np.lexsort([record.src, record.dst])


def one_way_edges(record: GraphRecord) -> Array:
    order = stored_order(record)
    return np.sort(order[lacks_reverse(record.src[order], record.dst[order], record.num_nodes)])


def with_reverse_edges(record: GraphRecord) -> GraphRecord:
    """With a reverse for each edge that has none, after the given edges and with the same values."""
    lonely = one_way_edges(record)
    edge = {name: np.concatenate([values, values[lonely]]) for name, values in record.edge.items()}
    edge[MIRRORED.name] = np.arange(len(record.src) + len(lonely)) >= len(record.src)
    src, dst = np.append(record.src, record.dst[lonely]), np.append(record.dst, record.src[lonely])
    return replace(record, src=src, dst=dst, edge=edge)


def _lookalike_categories(schema: Schema) -> Iterator[str]:
    for each in schema.fields:
        for column, names in zip(each.columns or (), each.vocabulary or (), strict=False):
            # A file's categories are sorted. Those that are not, such as an atom's, are gnnkit's own.
            for first, second in islice(lookalikes(names if names == in_order(names) else ()), 3):
                yield f"In column {column!r}, {first!r} and {second!r} are two categories. Is one mistyped?"


def _as_stored(record: GraphRecord, schema: Schema) -> GraphRecord:
    fields = ({f.name: record.fields(level)[f.name] for f in schema.at(level)} for level in LEVELS)
    return GraphRecord(record.num_nodes, record.src, record.dst, *fields)


class _Tally:
    """The few numbers about each graph that a split is made from."""

    def __init__(self, schema: Schema, given: Level | None, by_scaffold: bool) -> None:
        self.schema, self.given, self.by_scaffold, self.copies = schema, given, by_scaffold, Copies(schema)
        self.classes, self.scaffolds, self.parts = array("q"), array("q"), bytearray()
        self.first_records: list[GraphRecord] = []

    def add(self, record: GraphRecord, scaffold: int) -> None:
        self.scaffolds.append(scaffold)
        self.classes.append(int(self._classes(record, "graph")[0]))
        if self.given:
            parts = np.asarray(record.fields(self.given)[SPLIT], np.int8)
            self.parts += (parts[stored_order(record)] if self.given == "edge" else parts).tobytes()
        elif self.schema.targets and not self.by_scaffold:
            self.copies.add(_as_stored(record, self.schema))
        if len(self.first_records) < len(PARTS):
            self.first_records.append(record)

    def assign(self, seed: int) -> tuple[Level, Array]:
        if self.given:
            return self.given, np.frombuffer(self.parts, np.int8)
        if self.by_scaffold:
            return "graph", own_splits.scaffold_parts(np.array(self.scaffolds), seed)
        levels = {target.level for target in self.schema.targets}
        if len(self.classes) < len(PARTS) and levels in ({"node"}, {"edge"}):
            level = levels.pop()
            return level, np.concatenate([self._inside(each, level, seed) for each in self.first_records])
        split = self.copies.parts if self.schema.targets else own_splits.random_parts
        return "graph", split(np.array(self.classes), seed)

    def _classes(self, record: GraphRecord, level: Level) -> Array:
        """What a random split keeps in proportion: the first target's class, or whether it has a value."""
        for target in self.schema.at(level, "target"):
            values = np.reshape(record.fields(level)[target.name], (-1, target.width))
            return values[:, 0] if target.vocabulary else np.where(np.isnan(values[:, 0]), MISSING_CLASS, 0)
        return np.zeros(1, int)

    def _inside(self, record: GraphRecord, level: Level, seed: int) -> Array:
        classes = self._classes(record, level)
        if level == "node":
            own = own_rows(self.schema.targets[0], record.node)
            parts = np.full(len(classes), own_splits.NO_PART, np.int8)
            parts[own] = own_splits.random_parts(classes[own], seed)
            return parts
        # The two directions of an edge stay together, or one would give away the other's target.
        ends = np.sort([record.src, record.dst], axis=0).astype(np.int64)
        _, first, pair = np.unique(
            ends[0] * record.num_nodes + ends[1], return_index=True, return_inverse=True
        )
        return own_splits.random_parts(classes[first], seed)[pair][stored_order(record)]


def _check_split_level(level: Level, schema: Schema, request: Request[Any]) -> None:
    """A split within graphs holds out only the targets of its own level."""
    for target in schema.targets:
        if level not in ("graph", target.level):
            raise InputError(
                f"it splits the {level}s, but the targets are of {target.level}s, so every test target would "
                f"be trained on. Split the {target.level}s in the file, or add --set split=random",
                path=request.source,
            )


class Import(StreamedPlan):
    # The split, known once the file has been read through.
    level: Level
    parts: Array
    held_out = False  # the validation part was taken from the file's training part

    def __init__(self, request: Request[Any], reader: Reader) -> None:
        self.request, self.reader, self.schema = request, reader, reader.schema
        self.method = getattr(request.settings, "split", "auto")
        self.given = reader.split_level if self.method == "auto" else None
        if self.given:
            request.refuse("seed", "the file gives the split; --set split=random overrides it")
            _check_split_level(self.given, self.schema, request)
        if not self.schema.targets:
            request.refuse_setting("task", "there is no target")
        self.skipped: list[str] = []
        self.skipped_count, self.available, self.copies = 0, 0, 0
        self.one_hot = self._one_hot_target()
        if self.one_hot:
            self.schema = one_hot.merged_schema(self.schema, self.one_hot)

    def _one_hot_target(self) -> Field | None:
        if self.reader.keeps_schema or getattr(self.request.settings, "task", None) == "multi-label":
            return None

        def labels() -> Iterator[tuple[GraphRecord, Array | bool]]:
            level = self.schema.targets[0].level
            for record in (example.record for example in self.reader.examples() if example.record):
                yield record, np.ravel(record.fields(level).get(SPLIT, 0)) == own_splits.NO_PART

        return one_hot.one_hot_target(self.schema, labels())

    def _examples(self) -> Iterator[Example]:
        for example in self.reader.examples():
            if self.one_hot and example.record:
                example = replace(example, record=one_hot.merged_record(example.record, self.one_hot))
            yield example

    def graphs(self) -> Iterator[GraphRecord]:
        if self.request.n is None:
            yield from self._read()
            return
        for _ in self._read():
            pass
        if self.level != "graph":
            self.request.refuse("n", f"it counts graphs, and this split is of {self.level}s")
        kept = own_splits.capped(self.parts, self.classes, self.request.n)
        self.parts, self.total = self.parts[kept], int(kept.sum())
        records = (example.record for example in self._examples() if example.record)
        yield from (_as_stored(record, self.schema) for record in compress(records, kept))

    def _read(self) -> Iterator[GraphRecord]:
        """Every usable graph, and at the end their split."""
        tally = _Tally(self.schema, self.given, self.method == "scaffold")
        for example in self._examples():
            for fault in example.faults:
                self._skip(fault)
            if example.record:
                tally.add(example.record, example.scaffold)
                yield _as_stored(example.record, self.schema)
        if not tally.classes:
            raise InputError("it holds no graph that can be read", path=self.request.source)
        self.available, self.classes = len(tally.classes), np.array(tally.classes)
        self.level, self.parts = tally.assign(self.request.seed)
        self.copies = tally.copies.kept_together
        if self.given in ("graph", "node") and self.schema.targets and not self.reader.keeps_schema:
            given = self.parts
            self.parts = own_splits.with_validation(given, self.classes if self.given == "graph" else None)
            self.held_out = self.parts is not given

    def _skip(self, fault: InputError) -> None:
        if not self.request.skip_invalid:
            cause = f"{fault.cause.rstrip('.')}. --skip-invalid lists bad rows and goes on without them"
            raise InputError(cause, path=fault.path, line=fault.line, column=fault.column) from fault
        self.skipped_count += 1
        if len(self.skipped) < _FAULTS_KEPT:
            self.skipped.append(f"Skipped {fault}.")
        else:
            log.warning("skipped %s", fault)

    def splits(self) -> Sequence[Split]:
        whole = self.given and self.request.n is None and not self.skipped
        return (
            self.reader.folds
            if whole and self.reader.folds
            else [own_splits.as_split(self.parts, self.level)]
        )

    def remarks(self, shards: Iterator[GraphColumns]) -> Remarks:
        changes = [*self.reader.changes(), *_lookalike_categories(self.schema), *self.skipped]
        if self.one_hot:
            changes = [each for each in changes if not each.startswith(f"The {self.one_hot.level} target")]
            changes.append(
                f"{one_hot.describe_merge(self.one_hot)}; --set task=multi-label keeps them apart."
            )
        if self.skipped_count > len(self.skipped):
            changes.append(
                f"Skipped {self.skipped_count - len(self.skipped):,} more, listed during the import."
            )
        if self.total and self.total < self.available:
            changes.append(f"Kept {self.total:,} of the {counted(self.available, 'graph')}.")
        if self.given:
            changes.append(f"The split of the {self.level}s is the file's own.")
            if self.held_out:
                changes.append("It has no validation part, so a ninth of its training part became one.")
        else:
            how = "by scaffold" if self.method == "scaffold" else "at random"
            instead = ", in place of the file's own split" if self.reader.split_level else ""
            changes.append(f"The {self.level}s are split {how}, with seed {self.request.seed}{instead}.")
        if self.copies:
            changes.append(f"Graphs that repeat an earlier one ({self.copies:,}) are in the same part as it.")
        notes = leak_notes(shards, self.schema, self.splits())
        if self.schema.targets and (empty := [part for part in PARTS if not len(self.splits()[0][part])]):
            notes.append(f"Nothing is in the {' or '.join(empty)} part, so no model can be trained on this.")
        return Remarks(notes=notes, changes=changes, provenance={"skipped_rows": self.skipped_count})
