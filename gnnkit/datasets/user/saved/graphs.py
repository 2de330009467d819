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
from gnnkit.data.typed import TYPE, spread, type_field
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import Example, Import, Reader, with_split
from gnnkit.datasets.user.saved import files
from gnnkit.datasets.user.saved.fields import Mapped, choose_fields, held_arrays
from gnnkit.datasets.user.saved.splits import folds_of, gives_split, parts_of, with_split_of, with_usual_names
from gnnkit.datasets.user.saved.typed import TypedRecord, arrays_at, types_of
from gnnkit.datasets.user.tables.assembly import NODE_ID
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
        self.types: dict[Level, list[str]] = {}
        if self.described:
            self.schema, key_of = self.described.schema, files.LIBRARIES[library].key_of
            self.mapped = [Mapped(field, key_of(field, self.schema)) for field in self.schema.fields]
            self.folds, self.keeps_schema = self.described.splits(), True
        else:
            try:
                self.records = [with_usual_names(each) for each in self.records]
                self.types = types_of(self.records)
                self.held = list(held_arrays(self.records, self.types))
                self.mapped = choose_fields(self.held, targets, settings.inputs, settings.task, self.types)
            except InputError as error:
                raise InputError(error.cause, path=source) from error
            fields = [type_field(level, names) for level, names in self.types.items()]
            fields += [*(each.field for each in self.mapped), *[NODE_ID] * bool(self.types)]
            self.schema = with_task(fields, standardise=False)
            for each in self.mapped:
                if each.kind is not None and each.field.role == "target":
                    self.records = [with_split_of(one, each.field.level, each.kind) for one in self.records]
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
        counts = {"node": (saved.num_nodes,), "edge": (len(saved.src),), "graph": ()}
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        if isinstance(saved, TypedRecord):
            fields["node"][NODE_ID.name] = saved.node_ids()
            for level, names in self.types.items():
                fields[level][TYPE] = saved.type_numbers(level, names)
        for each in self.mapped:
            field, level = each.field, row_level(each.field)
            own = None if each.kind is None else fields[level][TYPE] == field.of_type
            rows, arrays = (
                counts[level] if own is None else (int(own.sum()),),
                arrays_at(saved, level, each.kind),
            )
            if self.described and field.dtype == "str":
                values = np.array(self.described.texts[files.text_key(field)][number], object)
            elif arrays is None:
                values = np.empty(0, array_dtype(field))
            elif each.key not in arrays:  # a graph without labels
                values = np.full((*rows, *field.shape), MISSING_CLASS if field.vocabulary else np.nan)
            else:
                values = each.convert(arrays[each.key])
            values = values.reshape((*rows, *field.shape))
            fields[field.level][field.name] = values if own is None else spread(field, values, own)
        return GraphRecord(saved.num_nodes, saved.src, saved.dst, *fields.values())

    def changes(self) -> list[str]:
        if self.described:
            return ["The fields and folds are as the export described them."]
        changes = [f"Types of {level}: {listed(names)}." for level, names in self.types.items()]
        changes += [
            f"{'Categorical' if field.vocabulary else 'Numeric'} {field.level} input: {each.label!r}."
            for each in self.mapped
            if (field := each.field).role == "input"
        ]
        if extras := [
            f"{each.field.level}.{each.label}" for each in self.mapped if each.field.role == "extra"
        ]:
            changes.append(f"Kept, but not as inputs: {listed(extras)}. --set inputs=A,B chooses the inputs.")
        used = {(each.field.level, each.label) for each in self.mapped}
        for each in self.held:
            if each.lacking and (each.level, each.label) in used:
                changes.append(
                    f"{counted(len(each.lacking), 'graph')} without {each.label!r}: gaps in the target."
                )
            elif each.lacking:
                changes.append(f"Left out {str(each)!r}, which graph {each.lacking[0]} lacks.")
        reached = {kind for each in self.records if isinstance(each, TypedRecord) for kind in each.receivers}
        if unreached := [kind for kind in self.types.get("node", ()) if kind not in reached]:
            changes.append(
                f"No edge ends at {listed(unreached)}, so no message reaches those nodes. "
                "PyG's ToUndirected and DGL's AddReverse add the reverse edges."
            )
        if len(self.folds) > 1:
            changes.append(f"It holds {len(self.folds)} splits, kept as folds unless graphs are left out.")
        keys = [each.label for each in self.mapped if each.field.role == "target"]
        return [*changes, *describe_targets(self.schema, keys)]


def _has_task(schema: Schema, task: common.Task) -> bool:
    """Naming the task that an export has already must not cost it the names of its categories."""
    found = {"classification" if target.vocabulary else "regression" for target in schema.targets}
    return task == "auto" or found == {"classification" if task == "multi-label" else task}


def import_saved(library: str, request: Request[Settings]) -> Import:
    return Import(request, SavedGraphs(library, request.source, request.settings, request.target))
