"""Takes an input's graphs through an ensemble, a batch at a time, and gives the finished rows in order."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np

from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field
from gnnkit.data.typed import TYPE
from gnnkit.datasets.user.common import stored_order, with_reverse_edges
from gnnkit.prediction.ensemble import Ensemble, Predicted, Row
from gnnkit.prediction.fields import Translator
from gnnkit.prediction.items import Inputs, Item
from gnnkit.prediction.ranges import range_notes

_ITEMS_AT_ONCE = 256
_SIZE_AT_ONCE = 100_000  # nodes and edges


def predicted_rows(
    ensemble: Ensemble, inputs: Inputs, translator: Translator, *, mirror: bool
) -> Iterator[Predicted]:
    """Each row has the input's cells, then the ensemble's, then a note."""
    placed = _placed_rows(ensemble, _translated(inputs.items, translator, mirror))
    return _in_line_order(placed) if inputs.scattered else (row for _, row in placed)


def _translated(items: Iterable[Item], translator: Translator, mirror: bool) -> Iterator[Item]:
    for item in items:
        if item.record:
            record, note = translator(item.record)
            if mirror:
                both_ways = with_reverse_edges(record)
                record = replace(both_ways, edge={name: both_ways.edge[name] for name in record.edge})
            item = replace(item, record=record, note=note)
        yield item


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.record.num_nodes + len(item.record.src) if item.record else 0
        if len(batch) == _ITEMS_AT_ONCE or size >= _SIZE_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _placed_rows(ensemble: Ensemble, items: Iterable[Item]) -> Iterator[tuple[int, Predicted]]:
    """Each finished row, after the line that it came from."""
    blank: Row = [None] * len(ensemble.headings)
    for batch in _batches(items):
        records = [item.record for item in batch if item.record]
        made = iter(ensemble.predict(records) if records else ())
        for item in batch:
            own = [next(made) for _ in range(_count(item.record, ensemble))] if item.record else []
            if item.record and ensemble.level == "edge":
                own = [own[at] for at in np.argsort(stored_order(item.record))]
            far = _range_notes(item.record, ensemble) if item.record else []
            for number, cells in enumerate(item.rows):
                at = item.shown[number] if item.shown else number
                if item.record and not _is_of_target_type(item.record, at, ensemble.target):
                    continue
                made_for_it = own[at] if item.record else None
                note = "the prediction is not finite" if item.record and made_for_it is None else item.note
                note = "; ".join(filter(None, [note, *far[at : at + 1]]))
                values, embedding = made_for_it or (blank, b"")
                yield item.lines[number] if item.lines else 0, ([*cells, *values, note], embedding)


def _is_of_target_type(record: GraphRecord, row: int, target: Field) -> bool:
    return target.of_type is None or record.fields(target.level)[TYPE][row] == target.of_type


def _range_notes(record: GraphRecord, ensemble: Ensemble) -> list[str]:
    scalings = ensemble.models[0].header.statistics.inputs
    return range_notes(record, ensemble.inputs, scalings, ensemble.level, _count(record, ensemble))


def _count(record: GraphRecord, ensemble: Ensemble) -> int:
    return {"node": record.num_nodes, "edge": len(record.src), "graph": 1}[ensemble.level]


def _in_line_order(placed: Iterable[tuple[int, Predicted]]) -> Iterator[Predicted]:
    """Sorted on disk, so that memory does not grow with the file."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE rows (line INTEGER PRIMARY KEY, row BLOB)")
        encoded = ((line, msgspec.msgpack.encode(row)) for line, row in placed)
        database.executemany("INSERT INTO rows VALUES (?, ?)", encoded)
        for (row,) in database.execute("SELECT row FROM rows ORDER BY line"):
            yield msgspec.msgpack.decode(row)
