"""Any set of the TU collection (Morris et al. 2020), with stratified or published folds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.cells import Decimal
from gnnkit.data.leaks import leak_notes
from gnnkit.data.precision import array_number_dtype
from gnnkit.data.records import PARTS, Array, GraphColumns, GraphRecord, Split
from gnnkit.data.schema import LEVELS, Field, Level, Schema, numbered
from gnnkit.data.splits import stratified_folds, stratified_order, total_for_folds
from gnnkit.datasets.published.tu.files import TuFiles, read_tu
from gnnkit.datasets.published.tu.folds import read_folds
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.user import one_hot
from gnnkit.datasets.user.targets import with_task
from gnnkit.files.archives import Limits

VERSION = 1
OPTIONS = {"n", "seed", "source", "skip_invalid"}

_URL = "https://www.chrsmrrs.com/graphkerneldatasets/{name}.zip"
_WIDEST_RANGE = 256


class Settings(Limits, frozen=True):
    name: str | None = None
    folds: Annotated[int, msgspec.Meta(ge=3)] = 10
    folds_file: str | None = None
    keep_repeated_edges: bool = False
    decimal: Decimal = "auto"


def _categorical(level: Level, labels: Array, used: Array | slice) -> tuple[Field, Array]:
    """Classes are the labels that occur. Inputs keep gaps in their range, as published widths count them."""
    vocabulary, numbers = [], np.empty_like(labels)
    for position, column in enumerate(labels.T):
        known = np.unique(column[used]) if len(column) else np.zeros(1, dtype=np.int64)
        if level != "graph" and known[-1] - known[0] < _WIDEST_RANGE:
            known = np.arange(known[0], known[-1] + 1)
        vocabulary.append(tuple(map(str, known)))
        numbers[:, position] = np.searchsorted(known, column)
    numbers = numbers[:, 0] if len(vocabulary) == 1 else numbers
    if level == "graph":
        return Field("y", level, "target", "int64", numbers.shape[1:], tuple(vocabulary)), numbers
    return Field("x", level, "input", "int64", numbers.shape[1:], tuple(vocabulary)), numbers


def _numeric(level: Level, values: Array, *, beside_labels: bool) -> tuple[Field, Array]:
    if level != "graph":
        return Field(
            "attributes" if beside_labels else "x", level, "input", "float32", values.shape[1:]
        ), values
    if beside_labels:
        return Field("attributes", level, "extra", "float32", values.shape[1:]), values
    values = values[:, 0] if values.shape[1] == 1 else values
    return Field("y", level, "target", "float32", values.shape[1:]), values


def columns_of(files: TuFiles) -> Iterator[tuple[Field, Array]]:
    """Which file a column came from decides what it is. Its values never do."""
    for level in LEVELS:
        if level in files.labels:
            used = files.graph_rows if level == "graph" else slice(None)
            yield _categorical(level, files.labels[level].values, used)
        if level in files.attributes:
            yield _numeric(level, files.attributes[level].values, beside_labels=level in files.labels)


def _among(kept: Array, fold: Split) -> Split:
    """A published fold counts the graphs without nodes too."""
    train, val, test = (np.searchsorted(kept, fold[part][np.isin(fold[part], kept)]) for part in PARTS)
    return Split(train, val, test)


def record_of(files: TuFiles, columns: Mapping[Field, Array], graph: int) -> GraphRecord:
    fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
    for field, values in columns.items():
        fields[field.level][field.name] = values[files.rows(field.level, graph)]
    return GraphRecord(*files.structure(graph), *fields.values())


class Collection(StreamedPlan):
    def __init__(self, request: Request[Settings], files: TuFiles) -> None:
        self.files, self.columns = files, dict(columns_of(files))
        self.chosen, settings = np.arange(len(files)), request.settings
        classes = np.zeros(len(files))
        self.is_own, self.changes = request.entry.general, list(files.changes)
        if self.is_own:
            self.schema = self._own_schema()
        elif "graph" in files.labels:
            self.schema = Schema(tuple(self.columns), "accuracy")
        elif "graph" in files.attributes:
            self.schema = Schema(tuple(self.columns), "mae", "standard")
        else:
            self.schema = Schema(tuple(self.columns))
        for field, values in self.columns.items():
            if field.role == "target" and field.vocabulary:
                classes = values.reshape(len(values), -1)[files.graph_rows, 0]

        if settings.folds_file:
            published = read_folds(Path(settings.folds_file).expanduser(), files.name, files.listed, settings)
            self.folds = [_among(files.graph_rows, fold) for fold in published]
        else:
            if request.n is not None:  # the files are often sorted by class, so a prefix would not do
                order = stratified_order(classes, request.seed, "sample")
                self.chosen = np.sort(order[: total_for_folds(request.n, settings.folds)])
            folds = (
                settings.folds if "folds" in request.given_settings else min(settings.folds, len(self.chosen))
            )
            self.folds = stratified_folds(classes[self.chosen], max(folds, 3), request.seed)
        self.total = len(self.chosen)

    def _own_schema(self) -> Schema:
        """As for the user's other files. The catalogue's sets stay as they are published."""
        columns = {}
        for field, values in self.columns.items():
            if not field.vocabulary:
                field = msgspec.structs.replace(field, dtype=array_number_dtype(values))
            elif one_hot.may_be_one_hot(field) and (values[self.files.graph_rows].sum(axis=1) == 1).all():
                self.changes.append(f"{one_hot.describe_merge(field)}.")
                field, values = one_hot.merged_field(field), values.argmax(axis=1)
            columns[field] = values
        self.columns, schema = columns, with_task(list(columns), standardise=False)
        return msgspec.structs.replace(schema, metric="mae") if schema.metric == "rmse" else schema

    def graphs(self) -> Iterator[GraphRecord]:
        return (record_of(self.files, self.columns, graph) for graph in self.chosen.tolist())

    def splits(self) -> Sequence[Split]:
        return self.folds

    def remarks(self, shards: Iterator[GraphColumns]) -> Remarks:
        changes = list(self.changes)
        for field in self.schema.targets:
            for names in field.vocabulary or ():
                if names != numbered(len(names))[0]:
                    listed = ", ".join(names) if len(names) <= 10 else f"{names[0]} to {names[-1]}"
                    changes.append(f"The classes {listed} are stored as 0 to {len(names) - 1}.")
        if self.total != len(self.files):
            changes.append(f"Kept a stratified sample of {self.total} of the {len(self.files)} graphs.")
        leaks = leak_notes(shards, self.schema, self.folds) if self.is_own else []
        return Remarks(notes=leaks, changes=changes, provenance={"set": self.files.name})


def plan(request: Request[Settings]) -> Collection:
    settings = request.settings
    if settings.folds_file:
        reason = "folds_file fixes the folds"
        request.refuse("n", reason)
        request.refuse("seed", reason)
        request.refuse_setting("folds", reason)
    if not (request.source or request.entry.urls or settings.name):
        raise InputError("name a TU set with --set name=NAME, or your own files with --from PATH")
    archive = request.files(request.entry.urls or [_URL.format(name=quote(settings.name or "", safe=""))])
    # The collection's own files have no decimal commas.
    decimal = "point" if settings.decimal == "auto" and not request.source else settings.decimal
    files = read_tu(
        archive,
        settings.name,
        keep_repeats=settings.keep_repeated_edges,
        decimal=decimal,
        skip_invalid=request.skip_invalid,
    )
    return Collection(request, files)
