"""`gnnkit.predict`: applies a run, or a folder of seeds as an ensemble, to new molecules or graphs."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO, cast

from gnnkit.batching.parts import split_of
from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.core.folders import PathLike, as_paths
from gnnkit.core.names import choose, normalise
from gnnkit.core.progress import log, track
from gnnkit.core.runs import Which
from gnnkit.core.settings import build
from gnnkit.data.cells import is_number
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Part
from gnnkit.datasets.generation.generate import table_paths
from gnnkit.datasets.user.common import MIRRORED
from gnnkit.datasets.user.tables.assembly import NODE_ID
from gnnkit.experiment.evaluate import named_code, runs_to_score
from gnnkit.experiment.more_data import table_settings
from gnnkit.experiment.own_data import Overlap, spec_for
from gnnkit.files.archives import Limits
from gnnkit.files.csv_escaping import inert
from gnnkit.plugins.naming import Names
from gnnkit.prediction.embeddings import embeddings_file
from gnnkit.prediction.ensemble import Cell, Ensemble, Predicted, Row
from gnnkit.prediction.fields import Translator
from gnnkit.prediction.inputs import open_inputs, stored_dataset
from gnnkit.prediction.intervals import calibrate, check_coverage
from gnnkit.prediction.items import Inputs, Settings
from gnnkit.prediction.link_queries import LinkQuery
from gnnkit.prediction.rows import predicted_rows
from gnnkit.prediction.stored import stored_inputs
from gnnkit.training.runtime import choose_device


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
    source: PathLike | Dataset | None = None,
    out: PathLike | TextIO | None = None,
    *,
    edges: PathLike | None = None,
    nodes: PathLike | None = None,
    graphs: PathLike | None = None,
    split: str | None = None,
    with_targets: bool = False,
    embeddings: PathLike | None = None,
    interval: float | None = None,
    candidates_for: str | int | Sequence[str | int] = (),
    top: int | None = None,
    model: Names = None,
    level: str | None = None,
    checkpoint: str = "best",
    settings: Mapping[str, Any] | None = None,
    gpu: int | None = None,
    cpu: bool = False,
    data_dir: PathLike | None = None,
) -> Predictions:
    """One row for each row of `source`, in order, with the prediction in the target's own units.

    `source` is what `generate` would import, or a stored dataset. `edges`, `nodes` and `graphs` name tables.
    With `out`, a CSV file or stream, the rows are written as they are made and none is kept.
    `split` and `with_targets` are for a stored dataset. `embeddings` is a .npy file to write, with the same
    rows. `interval` is the share of targets that should lie between `lower` and `upper`.
    A run on links scores the pairs in `source`, or lists the `top` new partners of `candidates_for`.
    `model` names the plug-ins again, for runs that were trained with some.
    """
    source = source.path if isinstance(source, Dataset) else source
    out = Path(out).expanduser() if isinstance(out, (str, os.PathLike)) else out
    embeddings = None if embeddings is None else Path(embeddings).expanduser()
    tables = table_paths(edges, nodes, graphs)
    _check_outputs(out, embeddings, [Path(source).expanduser()] if source else [])
    if interval is not None:
        check_coverage(interval)
    reading = build(Settings, settings or {})
    part = None if split is None else cast(Part, choose(split, PARTS, "split"))
    which = cast(Which, choose(checkpoint, ("best", "last"), "checkpoint"))
    paths = as_paths(runs)
    found = runs_to_score(paths)
    ensemble = Ensemble(found, choose_device(gpu, cpu), which, named_code(paths, found, model), level)
    asked = (
        [candidates_for]
        if isinstance(candidates_for, str) or not isinstance(candidates_for, Iterable)
        else list(candidates_for)
    )
    if ensemble.level == "link":
        unsuited = {"--nodes": nodes, "--graphs": graphs, "--embeddings": embeddings, "--interval": interval}
        unsuited["--edges beside --from"] = None if source is None else edges
        for flag in (flag for flag, value in unsuited.items() if value is not None):
            raise InputError(f"{flag} does not go with a run on links")
        _check_outputs(out, None, list(tables.values()))
        query = LinkQuery(source or edges, part, with_targets, asked, top, settings or {})
        return _predict_links(query, ensemble, out, data_dir)
    if asked or top is not None:
        raise InputError("--candidates-for and --top are for a run on links", path=ensemble.runs[0].path)
    if source is None and not tables:
        raise InputError("name what to predict for, with --from INPUT or --edges FILE")
    with ExitStack() as files:
        dataset = None if tables or source is None else stored_dataset(source, data_dir)
        ensemble.check_graphs_from(dataset)
        if dataset:
            inputs = _from_dataset(dataset, ensemble, part, with_targets, data_dir)
        elif part or with_targets:
            flag, own = "--split" if part else "--with-targets", ensemble.spec.dataset.name
            raise InputError(f"{flag} needs a stored dataset, as in --from {own}, not a file", path=source)
        else:
            from_tables = NODE_ID in ensemble.schema.fields
            if from_tables:
                reading = build(Settings, {**table_settings(ensemble.runs[0], data_dir), **(settings or {})})
            inputs = open_inputs(
                source, tables, ensemble.inputs, ensemble.level, reading, files, from_tables=from_tables
            )
        _check_outputs(out, embeddings, [Path(member.place) for member in inputs.members])
        for key in settings or {}:
            if normalise(key) not in map(normalise, [*inputs.settings, *Limits.__struct_fields__]):
                raise InputError(f"setting {key} has no effect on this kind of input", path=source)
        try:
            translator = Translator(ensemble.inputs, ensemble.seen, inputs)
        except InputError as error:
            raise InputError(error.cause, path=source) from error
        if interval is not None:
            ensemble.margins = calibrate(ensemble, interval, data_dir)
        ensemble.embeds = embeddings is not None
        mirror = MIRRORED in ensemble.schema.fields if reading.directed is None else not reading.directed
        result = Predictions(
            [run.path for run in ensemble.runs], _headings(inputs.headings, ensemble.headings)
        )
        predicted = predicted_rows(ensemble, inputs, translator, mirror=mirror)
        keep = files.enter_context(embeddings_file(embeddings)) if embeddings else None
        rows = _counted(predicted, result, len(inputs.headings), keep)
        _deliver(rows, result, out, ensemble.digits)
    for change in inputs.changes():
        log.warning("%s", change)
    return result


def _predict_links(
    query: LinkQuery, ensemble: Ensemble, out: Path | TextIO | None, data_dir: PathLike | None
) -> Predictions:
    with ExitStack() as files:
        answer = query.answer(ensemble, data_dir, files)
        result = Predictions([run.path for run in ensemble.runs], _headings(answer.given, answer.added))
        rows = _counted(((row, b"") for row in answer.rows), result, len(answer.given), None)
        _deliver(rows, result, out, ensemble.digits)
    for change in answer.changes():
        log.warning("%s", change)
    return result


def _deliver(rows: Iterable[Row], result: Predictions, out: Path | TextIO | None, digits: int) -> None:
    if out is None:
        result.rows = [dict(zip(result.columns, row, strict=True)) for row in rows]
    elif isinstance(out, Path):
        with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            _write(file, result.columns, rows, "\t" if out.suffix.lower() == ".tsv" else ",", digits)
    else:
        _write(out, result.columns, rows, ",", digits)


def _from_dataset(
    dataset: Dataset, ensemble: Ensemble, part: Part | None, with_targets: bool, data_dir: PathLike | None
) -> Inputs:
    log.info("Dataset: %s", dataset.label)
    if part is None:
        return stored_inputs(dataset, ensemble.target, None, with_targets=with_targets)
    split = split_of(dataset, spec_for(dataset, ensemble.spec))
    if dataset.content_id == ensemble.spec.dataset.content_id:
        ensemble.require_one_fold("--split")
    else:
        overlap = Overlap(data_dir)
        for run, spec in {r.result().spec.fold: (r, r.result().spec) for r in ensemble.runs}.values():
            overlap.warn(run, spec, dataset, split, part)
    return stored_inputs(dataset, ensemble.target, (split, part), with_targets=with_targets)


def _check_outputs(out: object, embeddings: Path | None, sources: Sequence[Path]) -> None:
    if isinstance(out, Path):
        _check_output(out, sources)
    if embeddings and embeddings.suffix != ".npy":
        raise InputError("--embeddings writes a NumPy file, whose name must end in .npy", path=embeddings)
    if embeddings and isinstance(out, Path) and out.resolve() == embeddings.resolve():
        raise InputError("--out and --embeddings name the same file", path=out)


def _check_output(out: Path, sources: Sequence[Path]) -> None:
    if out.is_dir():
        raise InputError("--out names a file, and this is a folder", path=out)
    read = {source.resolve() for source in sources}
    is_table = out.stem.lower() in ("nodes", "edges", "graphs") and out.parent.resolve() in read
    if is_table or out.resolve() in read:
        raise InputError("--out would replace the input; choose another name", path=out)


def _headings(given: Sequence[str], predicted: Sequence[str]) -> list[str]:
    """An input column that has the name of another column gives way."""
    added = [*predicted, "note"]
    kept: list[str] = []
    for heading in given:
        while heading in added or heading in kept:
            heading = f"input_{heading}"
        kept.append(heading)
    return [*kept, *added]


def _counted(
    rows: Iterable[Predicted],
    result: Predictions,
    first_prediction: int,
    keep: Callable[[bytes], None] | None,
) -> Iterator[Row]:
    with track("predict", None) as tracker:
        for row, embedding in rows:
            if keep:
                keep(embedding)
            failed = row[first_prediction] is None
            result.count += 1
            result.failed += failed
            result.flagged += not failed and bool(row[-1])
            tracker.advance()
            yield row


def _write(file: TextIO, headings: Sequence[str], rows: Iterable[Row], delimiter: str, digits: int) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(_as_text(heading, digits) for heading in headings)
    writer.writerows([_as_text(cell, digits) for cell in row] for row in rows)


def _as_text(cell: Cell, digits: int) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else f"{cell:.{digits}g}"
    return cell if is_number(cell.strip()) else inert(cell)
