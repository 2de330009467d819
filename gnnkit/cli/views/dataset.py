"""What `generate` and `info` print about a dataset."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rich.table import Table

from gnnkit.cli.views.output import facts, show, show_json, table
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.text import printable
from gnnkit.data.dataset import Dataset
from gnnkit.data.precision import digits_for
from gnnkit.data.records import PARTS, Array
from gnnkit.data.schema import LEVELS, Field, Schema
from gnnkit.data.statistics import Statistics, Tally, Target, measure
from gnnkit.data.typed import type_names

_MOST_ROWS = 20


def summary(dataset: Dataset) -> dict[str, Any]:
    """Parts are those of fold 0. Where one graph's nodes are split, each part has that graph."""
    split, manifest = dataset.split(), dataset.manifest
    members = {part: len(split[part]) for part in PARTS}
    graphs = members if split.level == "graph" else dict.fromkeys(PARTS, len(dataset))
    return {
        "name": dataset.name,
        "path": str(dataset.path),
        "content_id": dataset.content_id,
        "graphs": {**graphs, "total": len(dataset)},
        "mean_nodes": manifest.nodes / len(dataset),
        "mean_edges": manifest.edges / len(dataset),
        "split": {"level": split.level, **members},
        "folds": dataset.folds,
        "metric": dataset.schema.metric,
        "entry": dataset.entry,
        "standard": dataset.standard,
        "notes": dataset.notes,
        "changes": manifest.changes,
        "terms": manifest.provenance.terms,
    }


def show_generated(dataset: Dataset, *, as_json: bool) -> None:
    for change in dataset.manifest.changes:
        log.info("%s", change)
    if as_json:
        show_json(summary(dataset))
    else:
        show(facts(_overview(dataset)))


def show_dataset(
    dataset: Dataset, *, graph: int | None, plot: Path | None, verify: bool, as_json: bool
) -> None:
    """The whole dataset's figures, or one graph. `plot` draws that graph, or else the first."""
    if verify:
        dataset.verify()
        log.info("Every checksum of %s is right, and so is its content id", dataset.label)
    if plot is not None:
        from gnnkit.cli.views.graph_plot import plot_graph

        plot_graph(dataset, graph or 0, plot)
        log.info("Drew graph %d of %s in %s", graph or 0, dataset.label, plot)
    if graph is None:
        _show_whole(dataset, verified=verify, as_json=as_json)
    else:
        _show_graph(dataset, graph, as_json=as_json)


def _show_whole(dataset: Dataset, *, verified: bool, as_json: bool) -> None:
    statistics = measure(dataset)
    warnings = list(dict.fromkeys([*dataset.notes, *statistics.warnings]))
    if as_json:
        show_json(
            {
                **summary(dataset),
                **{f"{end}_nodes": getattr(dataset.node_counts, end)() for end in ("min", "max")},
                **{f"{end}_edges": getattr(dataset.edge_counts, end)() for end in ("min", "max")},
                **asdict(statistics.structure),
                "targets": [_target_document(target) for target in statistics.targets],
                "types": statistics.types,
                "schema": dataset.schema,
                "provenance": dataset.manifest.provenance,
                "verified": verified,
                "warnings": warnings,
            }
        )
    else:
        show(facts({**_overview(dataset), **_structure(dataset, statistics)}), _fields(dataset))
        show(*_target_tables(statistics.targets), facts(_provenance(dataset)))
    for warning in warnings:
        log.warning("%s", warning)


def _overview(dataset: Dataset) -> dict[str, str]:
    split = dataset.split()
    parts = ", ".join(f"{len(split[part]):,} {part}" for part in PARTS)
    folds = f" (the first of {dataset.folds} folds)" if dataset.folds > 1 else ""
    return {
        "dataset": dataset.label,
        "path": str(dataset.path),
        "graphs": f"{len(dataset):,}",
        "split": f"{parts} {split.level}s{folds}",
        "nodes": _spread(dataset.node_counts),
        "edges": f"{_spread(dataset.edge_counts)}, directed",
        "metric": dataset.schema.metric or "none",
    } | ({"terms": terms} if (terms := dataset.manifest.provenance.terms) else {})


def _spread(counts: Array) -> str:
    if counts.min() == counts.max():
        return f"{counts[0]:,}"
    return f"{counts.mean():,.2f} a graph ({counts.min():,} to {counts.max():,})"


def _structure(dataset: Dataset, statistics: Statistics) -> dict[str, str]:
    found, manifest = statistics.structure, dataset.manifest
    one_way = f"{found.one_way_edges:,} edges in {found.graphs_with_one_way_edges:,} graphs have no reverse"
    stored, degree = sum(shard.bytes for shard in manifest.shards), manifest.edges / manifest.nodes
    types = {
        f"{level} types": _abridged([f"{count:,} {name}" for name, count in counts.items()])
        for level, counts in statistics.types.items()
    }
    return types | {
        "in-degree": f"{degree:.2f} ({found.min_in_degree} to {found.max_in_degree:,})",
        "symmetry": one_way if found.one_way_edges else "every edge has its reverse",
        "isolated nodes": f"{found.isolated_nodes:,}",
        "self loops": f"{found.self_loops:,}",
        "size": f"{stored / 1e6:,.1f} MB on disk, {dataset.nbytes / 1e6:,.1f} MB in memory",
    }


def _fields(dataset: Dataset) -> Table:
    result = table("field", "role", "holds", text_columns=3)
    for field in dataset.schema.fields:
        result.add_row(
            *map(
                printable,
                (f"{field.level}.{field.name}", field.role, _holdings(field) + _owner(field, dataset.schema)),
            )
        )
    return result


def _owner(field: Field, schema: Schema) -> str:
    return "" if field.of_type is None else f" (only for {type_names(schema, field.level)[field.of_type]})"


def _holdings(field: Field) -> str:
    if field.vocabulary:
        held = f"{' + '.join(str(len(names)) for names in field.vocabulary)} categories"
    else:
        held = " x ".join([*map(str, field.shape), "text" if field.dtype == "str" else field.dtype])
    columns = f": {_abridged(list(field.columns))}" if field.columns else ""
    return held + (" for each node" if field.row_per_node else "") + columns


def _abridged(items: list[Any], most: int = 10) -> str:
    return ", ".join(map(str, items[:most])) + (f", ... ({len(items):,} in all)" if len(items) > most else "")


def _tally_document(tally: Tally, classes: tuple[str, ...] | None) -> dict[str, Any]:
    counts = {"known": tally.known, "missing": tally.missing}
    if classes:
        return {**counts, "classes": {name: tally.classes[number] for number, name in enumerate(classes)}}
    return {**counts, **(tally.figures if tally.known else dict.fromkeys(tally.figures))}


def _target_document(target: Target) -> dict[str, Any]:
    parts: dict[str, Any] = {part: _tally_document(target.tallies[part], target.classes) for part in PARTS}
    return {"name": target.name, "level": target.field.level, **parts}


def _target_tables(targets: list[Target]) -> list[Table]:
    classes = table("target", "class", *PARTS, text_columns=2)
    numbers = table("target", "part", "mean", "std", "min", "max", text_columns=2)
    for target in targets[:_MOST_ROWS]:
        tallies = [target.tallies[part] for part in PARTS]
        for number, name in enumerate((target.classes or ())[:_MOST_ROWS]):
            shares = [f"{each.classes[number] / each.known:.1%}" if each.known else "-" for each in tallies]
            classes.add_row("" if number else printable(target.name), printable(name), *shares)
        if target.classes and len(target.classes) > _MOST_ROWS:
            classes.add_row("", f"... {len(target.classes):,} in all")
        for part, tally in zip(PARTS, [] if target.classes else tallies, strict=False):
            moments = [
                f"{each:.{digits_for(each, tally.figures['std'], 4)}g}" if tally.known else "-"
                for each in tally.figures.values()
            ]
            numbers.add_row(printable(target.name) if part == "train" else "", part, *moments)
    shown = [each for each in (classes, numbers) if each.row_count]
    if len(targets) > _MOST_ROWS:
        shown[-1].caption = f"The first {_MOST_ROWS} of {len(targets)} targets; --json has all."
    return shown


def _provenance(dataset: Dataset) -> dict[str, str]:
    made = dataset.manifest.provenance
    versions = ", ".join(f"{name} {version}" for name, version in made.versions.items())
    lines = {
        "content id": dataset.content_id,
        "made from": f"{dataset.entry} (source {made.source}, version {made.source_version})",
        "standard": "yes" if dataset.standard else "no: published scores do not apply",
        "options": _assignments(made.options),
        "settings": _assignments(made.settings),
        "read": "\n".join(f"{name} (SHA-256 {short(checksum)})" for name, checksum in made.inputs.items()),
        "changed": "\n".join(dataset.manifest.changes[:_MOST_ROWS]),
        "details": _assignments(made.details),
        "created": f"{made.created}, by {versions}",
    }
    if len(dataset.manifest.changes) > _MOST_ROWS:
        lines["changed"] += f"\n... {len(dataset.manifest.changes):,} in all; --json lists them"
    return {name: text for name, text in lines.items() if text}


def _assignments(values: dict[str, Any]) -> str:
    spelled = {
        key: f"[{_abridged(value)}]" if isinstance(value, list) else msgspec.json.encode(value).decode()
        for key, value in values.items()
        if value is not None
    }
    return ", ".join(f"{key}={value}" for key, value in spelled.items())


def _show_graph(dataset: Dataset, index: int, *, as_json: bool) -> None:
    record, split = dataset.graph(index), dataset.split()
    part = next((part for part in PARTS if split.level == "graph" and index in split[part]), None)
    if as_json:
        about = {"name": dataset.name, "content_id": dataset.content_id, "index": index, "part": part}
        fields: dict[str, Any] = {level: record.fields(level) for level in LEVELS}
        show_json({**about, "num_nodes": record.num_nodes, "src": record.src, "dst": record.dst, **fields})
        return
    edges = [f"{src}->{dst}" for src, dst in zip(record.src[:10], record.dst[:10], strict=True)]
    lines = {
        "dataset": dataset.label,
        "graph": f"{index} ({part})" if part else str(index),
        "nodes": f"{record.num_nodes:,}",
        "edges": f"{len(record.src):,}"
        + (": " if edges else "")
        + ", ".join(edges)
        + ", ..." * (len(record.src) > 10),
    }
    for field in dataset.schema.fields:
        lines[f"{field.level}.{field.name}"] = _preview(field, record.fields(field.level)[field.name])
    show(facts(lines))


def _preview(field: Field, values: Array) -> str:
    """The first rows, with categories by name."""
    rows = values.reshape(-1, math.prod(field.shape))
    most = 10 if rows.shape[1] == 1 else 3

    def spelled(column: int, value: Any) -> str:
        if field.vocabulary:
            return field.vocabulary[column][value] if value >= 0 else "missing"
        return str(value).removesuffix(".0") if isinstance(value, np.floating) else str(value)

    cells = [_abridged([spelled(*each) for each in enumerate(row)], 8) for row in rows[:most]]
    return ", ".join(f"[{each}]" if field.shape else each for each in cells) + ", ..." * (len(rows) > most)
