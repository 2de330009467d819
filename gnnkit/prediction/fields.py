"""New graphs' inputs in the terms of a trained run: its fields, its column order and its vocabulary."""

from collections.abc import Mapping, Sequence

from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import LEVELS, Field, Level
from gnnkit.data.translation import FieldTranslator
from gnnkit.prediction.items import Inputs

Seen = Mapping[Field, Sequence[set[int]]]  # in each column, the categories that occurred in training

_UNSEEN_SHOWN = 5


class Translator:
    def __init__(self, wanted: Sequence[Field], seen: Seen, inputs: Inputs) -> None:
        self.fields = [
            FieldTranslator(field, seen.get(field), inputs.schema, numbers_only=inputs.numbers_only)
            for field in wanted
        ]

    def __call__(self, record: GraphRecord) -> tuple[GraphRecord, str]:
        """The record with the run's inputs alone, and a note of what training never showed."""
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        unseen: list[str] = []
        for each in self.fields:
            level, name = each.field.level, each.field.name
            values = each.translate(record.fields(level)[name], unseen)
            fields[level][name] = values[0, ...] if level == "graph" else values
        more = f" and {len(unseen) - _UNSEEN_SHOWN} more" if len(unseen) > _UNSEEN_SHOWN else ""
        note = f"not seen in training: {', '.join(unseen[:_UNSEEN_SHOWN])}{more}" if unseen else ""
        return GraphRecord(record.num_nodes, record.src, record.dst, *fields.values()), note
