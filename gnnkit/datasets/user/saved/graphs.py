"""The user's graphs as DGL or PyG saved them. Such a file is loaded whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.text import counted
from gnnkit.data.columns import array_dtype, concatenate, row_level
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Level, Schema
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import Example, Import, Reader, with_split
from gnnkit.datasets.user.saved import files
from gnnkit.datasets.user.saved.fields import Mapped, choose_fields, held_arrays
from gnnkit.datasets.user.saved.splits import folds_of, gives_split, parts_of, with_usual_names
from gnnkit.datasets.user.targets import describe_targets, listed, with_task


class Settings(common.Settings, frozen=True):
    inputs: tuple[str, ...] = ()  # the fields that a model sees, in place of the usual ones


class SavedGraphs(Reader):
    def __init__(
        self,
        library: str,
        source: Path | None,
        settings: Settings,
        targets: Sequence[str] = (),
        records: list[GraphRecord] | None = None,
    ) -> None:
        """With `records`, nothing is read, and `source` is only what messages call them."""
        self.source = source
        self.records, described = (
            files.load(library, source, settings) if records is None else (records, None)
        )
        if not self.records:
            raise InputError("it holds no graphs", path=source)
        as_exported = (
            described and not (targets or settings.inputs) and _has_task(described.schema, settings.task)
        )
        self.described = described if as_exported else None
        if self.described:
            self.schema, key_of = self.described.schema, files.LIBRARIES[library].key_of
            self.mapped = [Mapped(field, key_of(field, self.schema)) for field in self.schema.fields]
            self.folds, self.keeps_schema = self.described.splits(), True
        else:
            try:
                self.records = [with_usual_names(each) for each in self.records]
                self.held = list(held_arrays(self.records))
                self.mapped = choose_fields(self.held, targets, settings.inputs, settings.task)
            except InputError as error:
                raise InputError(error.cause, path=source) from error
            self.schema = with_task([each.field for each in self.mapped], standardise=False)
        given = [level for level in LEVELS if any(gives_split(each, level) for each in self.records)]
        of_targets = [level for level in given if self.schema.at(level, "target")]
        self.split_level = next(iter(of_targets or given), None)
        self.reads_split = settings.split == "auto"
        if self.split_level and self.reads_split and not self.described:
            with suppress(ValueError):  # `examples` says which graph it is
                self.folds = folds_of(self.records, self.split_level)

    def examples(self) -> Iterator[Example]:
        for number, saved in enumerate(self.records):
            try:
                record = self._record(saved, number)
                concatenate([record], self.schema, first=number)  # the store's own checks
                if self.split_level and self.reads_split:
                    record = with_split(record, self.split_level, parts_of(saved, self.split_level)[:, 0])
            except InputError as error:
                yield Example(None, [InputError(error.cause, path=self.source)])
            except ValueError as error:
                yield Example(None, [InputError(f"graph {number}: {error}", path=self.source)])
            else:
                yield Example(record)

    def _record(self, saved: GraphRecord, number: int) -> GraphRecord:
        rows = {"node": (saved.num_nodes,), "edge": (len(saved.src),), "graph": ()}
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        for each in self.mapped:
            field, level = each.field, row_level(each.field)
            if self.described and field.dtype == "str":
                values = np.array(self.described.texts[files.text_key(field)][number], object)
            elif rows[level] == (0,):
                values = np.empty(0, array_dtype(field))
            elif each.key not in saved.fields(level):  # a graph without labels
                values = np.full((*rows[level], *field.shape), MISSING_CLASS if field.vocabulary else np.nan)
            else:
                values = each.convert(saved.fields(level)[each.key])
            fields[field.level][field.name] = values.reshape((*rows[level], *field.shape))
        return GraphRecord(saved.num_nodes, saved.src, saved.dst, *fields.values())

    def changes(self) -> list[str]:
        if self.described:
            return ["The fields and folds are as the export described them."]
        changes = [
            f"{'Categorical' if field.vocabulary else 'Numeric'} {field.level} input: {each.key!r}."
            for each in self.mapped
            if (field := each.field).role == "input"
        ]
        if extras := [f"{each.field.level}.{each.key}" for each in self.mapped if each.field.role == "extra"]:
            changes.append(f"Kept, but not as inputs: {listed(extras)}. --set inputs=A,B chooses the inputs.")
        used = {(each.field.level, each.key) for each in self.mapped}
        for each in self.held:
            if each.lacking and (each.level, each.key) in used:
                changes.append(
                    f"{counted(len(each.lacking), 'graph')} without {each.key!r}: gaps in the target."
                )
            elif each.lacking:
                changes.append(f"Left out {str(each)!r}, which graph {each.lacking[0]} lacks.")
        if len(self.folds) > 1:
            changes.append(f"It holds {len(self.folds)} splits, kept as folds unless graphs are left out.")
        keys = [each.key for each in self.mapped if each.field.role == "target"]
        return [*changes, *describe_targets(self.schema, keys)]


def _has_task(schema: Schema, task: common.Task) -> bool:
    """Naming the task that an export has already must not cost it the names of its categories."""
    found = {"classification" if target.vocabulary else "regression" for target in schema.targets}
    return task == "auto" or found == {"classification" if task == "multi-label" else task}


def import_saved(library: str, request: Request[Settings]) -> Import:
    return Import(request, SavedGraphs(library, request.source, request.settings, request.target))
