"""A stored dataset as a run that was trained on another one reads it."""

from dataclasses import replace

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.ids import id_of
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns, Split
from gnnkit.data.schema import LEVELS, Field, Level
from gnnkit.data.translation import FieldTranslator, translated
from gnnkit.preprocessing.fields import as_stored
from gnnkit.training.checkpoint import Header
from gnnkit.training.model import schema_difference

_UNSEEN_SHOWN = 5


def in_terms_of(header: Header, data: Dataset, run: RunFolder, *, whole: bool) -> Dataset:
    """With the run's fields, columns and vocabularies. With `whole`, all of it is in the test part."""
    if header.schema.links != data.schema.links:
        cause = f"only one of this run and {data.name} is of links; see `generate --set task=link`"
        raise InputError(cause, path=run.path)
    if whole and data.schema.links:
        raise InputError(f"{data.name} has negatives only for --split val and --split test")
    wanted = as_stored(header.schema, header.spec.settings.data)
    difference = schema_difference(wanted, data.schema, "input", "target")
    if not whole and (not difference or data.content_id == header.spec.dataset.content_id):
        return data
    try:
        in_terms = _Translated(data, header, wanted.fields, whole)
        for _ in in_terms.shards():  # so that faults and unseen categories are known before any score
            pass
    except InputError as error:
        cause = f"{data.name} does not have this run's schema: {error.cause}"
        raise InputError(cause, path=run.path) from error
    if unseen := list(in_terms.unseen):
        more = f" and {len(unseen) - _UNSEEN_SHOWN} more" if len(unseen) > _UNSEEN_SHOWN else ""
        log.warning(
            "%s has what training never showed: %s%s", data.name, ", ".join(unseen[:_UNSEEN_SHOWN]), more
        )
    return in_terms


class _Translated(Dataset):
    def __init__(self, stored: Dataset, header: Header, fields: tuple[Field, ...], whole: bool) -> None:
        super().__init__(stored.path)
        self._stored, self._whole = stored, whole
        self._translators = {
            field: _translator(field, header, stored)
            for field in fields
            if field.role != "extra" or field.holds_types
        }
        kept = [
            field if field.role == "extra" else _as_precise(field, self._translators[field].given)
            for field in fields
            if field in self._translators or field in stored.schema.fields
        ]
        self.schema = msgspec.structs.replace(header.schema, fields=tuple(kept))
        # Derived features are stored under this id, and may depend on the inputs.
        self.content_id = id_of([stored.content_id, self.schema])
        self.unseen: dict[str, None] = {}

    def split(self, fold: int = 0) -> Split:
        if not self._whole:
            return super().split(fold)
        nothing = np.empty(0, np.int64)
        return Split(nothing, nothing, np.arange(len(self)))

    def _shard(self, number: int) -> GraphColumns:
        given = self._stored._shard(number)
        fields: dict[Level, dict[str, Array]] = {
            level: {f.name: given.fields(level)[f.name] for f in self.schema.at(level)} for level in LEVELS
        }
        unseen: list[str] = []
        for level, values in translated(self._translators.values(), given, unseen).items():
            fields[level] |= values
        self.unseen.update(dict.fromkeys(unseen))
        return replace(given, node=fields["node"], edge=fields["edge"], graph=fields["graph"])


def _translator(field: Field, header: Header, stored: Dataset) -> FieldTranslator:
    translator = FieldTranslator(field, _seen(header, field), stored.schema)
    ours, theirs = (
        {name for names in f.vocabulary or () for name in names} for f in (field, translator.given)
    )
    if ours and theirs and ours.isdisjoint(theirs):
        raise InputError(f"the {field.level} field {field.name!r} has none of the run's categories")
    return translator


def _seen(header: Header, field: Field) -> list[set[int]] | None:
    if field.role != "input" or (field.level == "edge" and not header.spec.settings.model.edge_features):
        return None
    return list(map(set, header.statistics.seen.get(field.key, ()))) or None


def _as_precise(field: Field, given: Field) -> Field:
    return field if field.vocabulary else msgspec.structs.replace(field, dtype=given.dtype)
