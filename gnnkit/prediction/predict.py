"""`gnnkit.predict`: applies a run, or a folder of seeds as an ensemble, to new molecules or graphs."""

import csv
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO, cast

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.core.folders import PathLike, as_paths
from gnnkit.core.names import choose, normalise
from gnnkit.core.progress import log, track
from gnnkit.core.runs import Which
from gnnkit.core.settings import build
from gnnkit.data.cells import is_number
from gnnkit.data.records import GraphRecord
from gnnkit.datasets.user.common import MIRRORED, stored_order, with_reverse_edges
from gnnkit.experiment.evaluate import named_code, runs_to_score
from gnnkit.files.archives import Limits
from gnnkit.files.csv_escaping import inert
from gnnkit.plugins.naming import Names
from gnnkit.prediction.ensemble import Cell, Ensemble
from gnnkit.prediction.fields import Translator
from gnnkit.prediction.inputs import Inputs, Item, Settings, open_inputs
from gnnkit.training.runtime import choose_device

_ITEMS_AT_ONCE = 256
_SIZE_AT_ONCE = 100_000  # nodes and edges

Row = list[Cell]


@dataclass
class Predictions:
    runs: list[Path]
    columns: list[str]
    count: int = 0  # of rows
    failed: int = 0  # rows without a prediction
    flagged: int = 0  # rows with a prediction and a note
    rows: list[dict[str, Cell]] = field(default_factory=list)  # kept only where no `out` is given


def predict(
    runs: PathLike | Iterable[PathLike],
    source: PathLike,
    out: PathLike | TextIO | None = None,
    *,
    model: Names = None,
    level: str | None = None,
    checkpoint: str = "best",
    settings: Mapping[str, Any] | None = None,
    gpu: int | None = None,
    cpu: bool = False,
    data_dir: PathLike | None = None,
) -> Predictions:
    """One row for each row of `source`, in order, with the prediction in the target's own units.

    `source` is a sheet of SMILES, a folder of tables, a graph6, DGL or PyG file, or a stored dataset.
    With `out`, a CSV file or stream, the rows are written as they are made and none is kept.
    `model` names the plug-in again, for runs that were trained with one.
    """
    if isinstance(out, (str, os.PathLike)):
        out = Path(out).expanduser()
        _check_output(out, [Path(source).expanduser()])
    reading = build(Settings, settings or {})
    which = cast(Which, choose(checkpoint, ("best", "last"), "checkpoint"))
    paths = as_paths(runs)
    found = runs_to_score(paths)
    ensemble = Ensemble(found, choose_device(gpu, cpu), which, named_code(paths, found, model), level)
    with ExitStack() as files:
        inputs = open_inputs(source, ensemble.inputs, ensemble.level, reading, data_dir, files)
        if isinstance(out, Path):
            _check_output(out, [Path(member.place) for member in inputs.members])
        for key in settings or {}:
            if normalise(key) not in map(normalise, [*inputs.settings, *Limits.__struct_fields__]):
                raise InputError(f"setting {key} has no effect on this kind of input", path=source)
        try:
            translator = Translator(ensemble.inputs, ensemble.seen, inputs)
        except InputError as error:
            raise InputError(error.cause, path=source) from error
        mirror = MIRRORED in ensemble.schema.fields if reading.directed is None else not reading.directed
        result = Predictions([run.path for run in ensemble.runs], _headings(inputs, ensemble))
        placed = _placed_rows(ensemble, _translated(inputs.items, translator, mirror))
        ordered = _in_line_order(placed) if inputs.scattered else (row for _, row in placed)
        rows = _counted(ordered, result, len(inputs.headings))
        if out is None:
            result.rows = [dict(zip(result.columns, row, strict=True)) for row in rows]
        elif isinstance(out, Path):
            with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
                _write(file, result.columns, rows, "\t" if out.suffix.lower() == ".tsv" else ",")
        else:
            _write(out, result.columns, rows, ",")
    for change in inputs.sheet.changes() if inputs.sheet else ():
        log.warning("%s", change)
    return result


def _check_output(out: Path, sources: Sequence[Path]) -> None:
    if out.is_dir():
        raise InputError("--out names a file, and this is a folder", path=out)
    read = {source.resolve() for source in sources}
    is_table = out.stem.lower() in ("nodes", "edges", "graphs") and out.parent.resolve() in read
    if is_table or out.resolve() in read:
        raise InputError("--out would replace the input; choose another name", path=out)


def _headings(inputs: Inputs, ensemble: Ensemble) -> list[str]:
    """An input column that has the name of another column gives way."""
    added = [*ensemble.headings, "note"]
    kept: list[str] = []
    for heading in inputs.headings:
        while heading in added or heading in kept:
            heading = f"input_{heading}"
        kept.append(heading)
    return [*kept, *added]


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


def _placed_rows(ensemble: Ensemble, items: Iterable[Item]) -> Iterator[tuple[int, Row]]:
    """Each finished row, after the line that it came from."""
    blank: Row = [None] * len(ensemble.headings)
    for batch in _batches(items):
        records = [item.record for item in batch if item.record]
        made = iter(ensemble.predict(records) if records else ())
        for item in batch:
            own = [next(made) for _ in range(_count(item.record, ensemble))] if item.record else []
            if item.record and ensemble.level == "edge":
                own = [own[at] for at in np.argsort(stored_order(item.record))]
            for number, cells in enumerate(item.rows):
                values = own[number] if item.record else None
                note = "the prediction is not finite" if item.record and values is None else item.note
                yield item.lines[number] if item.lines else 0, [*cells, *(values or blank), note]


def _count(record: GraphRecord, ensemble: Ensemble) -> int:
    return {"node": record.num_nodes, "edge": len(record.src), "graph": 1}[ensemble.level]


def _in_line_order(placed: Iterable[tuple[int, Row]]) -> Iterator[Row]:
    """Sorted on disk, so that memory does not grow with the file."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE rows (line INTEGER PRIMARY KEY, row BLOB)")
        encoded = ((line, msgspec.msgpack.encode(row)) for line, row in placed)
        database.executemany("INSERT INTO rows VALUES (?, ?)", encoded)
        for (row,) in database.execute("SELECT row FROM rows ORDER BY line"):
            yield msgspec.msgpack.decode(row)


def _counted(rows: Iterable[Row], result: Predictions, first_prediction: int) -> Iterator[Row]:
    with track("predict", None) as tracker:
        for row in rows:
            failed = row[first_prediction] is None
            result.count += 1
            result.failed += failed
            result.flagged += not failed and bool(row[-1])
            tracker.advance()
            yield row


def _write(file: TextIO, headings: Sequence[str], rows: Iterable[Row], delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_as_text, headings))
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Cell) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else f"{cell:.7g}"
    return cell if is_number(cell.strip()) else inert(cell)
