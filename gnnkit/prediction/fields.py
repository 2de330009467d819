"""New graphs' inputs in the terms of a trained run: its fields, its column order and its vocabulary."""

from collections.abc import Mapping, Sequence

from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field
from gnnkit.data.translation import FieldTranslator, translated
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
        unseen: list[str] = []
        fields = translated(self.fields, record, unseen)
        fields["graph"] = {name: values[0, ...] for name, values in fields["graph"].items()}
        more = f" and {len(unseen) - _UNSEEN_SHOWN} more" if len(unseen) > _UNSEEN_SHOWN else ""
        note = f"not seen in training: {', '.join(unseen[:_UNSEEN_SHOWN])}{more}" if unseen else ""
        return GraphRecord(record.num_nodes, record.src, record.dst, *fields.values()), note
