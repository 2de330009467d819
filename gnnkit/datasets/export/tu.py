"""A stored dataset in the TU collection's text format, written one shard at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.core.progress import log
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Array, GraphColumns
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field

_KINDS = ("labels", "attributes", "targets")


def write_tu(dataset: Dataset, folder: Path) -> list[Path]:
    tables = _tables(dataset)
    paths = {name: folder / f"{dataset.name}_{name}.txt" for name in ("A", "graph_indicator", *tables)}
    folds = [dataset.split(fold) for fold in range(dataset.folds)]
    indices = {part: folder / f"{dataset.name}_{part}.index" for part in PARTS if folds[0].level == "graph"}
    with ExitStack() as stack:
        temporary = {name: stack.enter_context(replacing(path)) for name, path in (paths | indices).items()}
        files = {name: stack.enter_context(path.open("w", newline="\n")) for name, path in temporary.items()}
        first_graph, first_node, repeats = 1, 1, False
        for graphs in dataset.shards():
            starts = np.repeat(graphs.node_offsets[:-1] + first_node, np.diff(graphs.edge_offsets))
            edges = np.stack([graphs.src + starts, graphs.dst + starts], axis=1)
            owners = np.repeat(np.arange(len(graphs)) + first_graph, np.diff(graphs.node_offsets))
            files["A"].writelines(_lines([edges]))
            files["graph_indicator"].writelines(_lines([owners[:, np.newaxis]]))
            for name, fields in tables.items():
                files[name].writelines(_lines([_values(graphs, field, dataset) for field in fields]))
            first_graph, first_node = first_graph + len(graphs), first_node + graphs.node_offsets[-1]
            repeats = repeats or bool((edges[1:] == edges[:-1]).all(axis=1).any())
        for part in indices:
            files[part].writelines(",".join(map(str, fold[part].tolist())) + "\n" for fold in folds)
    # An earlier export's file would be read as a part of this one.
    for name in {f"{level}_{kind}" for level in LEVELS for kind in _KINDS} - tables.keys():
        (folder / f"{dataset.name}_{name}.txt").unlink(missing_ok=True)
    if repeats:
        log.warning("some edges are repeated; to import them all, add --set keep_repeated_edges=true")
    if not indices:
        log.warning("the TU format has no place for a split of %ss, so it is left out", folds[0].level)
    return [*paths.values(), *indices.values()]


def _tables(dataset: Dataset) -> dict[str, list[Field]]:
    tables: dict[str, list[Field]] = {}
    for field in dataset.schema.fields:
        described = f"the {field.level} {field.role} {field.name!r}"
        if field.role == "extra" or (field.role, field.level) == ("input", "graph"):
            log.warning("the TU format has no place for %s, so it is left out", described)
        elif field.role == "target" and field.level != "graph":
            # Among the labels, every TU reader would take it for an input.
            log.warning("%s goes to a file of its own, which TU readers pass over", described)
            tables.setdefault(f"{field.level}_targets", []).append(field)
        else:
            tables.setdefault(f"{field.level}_{'labels' if field.vocabulary else 'attributes'}", []).append(
                field
            )
    return tables


def _values(graphs: GraphColumns, field: Field, dataset: Dataset) -> Array:
    stored = graphs.fields(field.level)[field.name]
    values = stored.reshape(len(stored), int(np.prod(field.shape)))
    missing = values == MISSING_CLASS if field.vocabulary else np.isnan(values)
    if field.level == "graph" and missing.any():
        raise InputError(f"{dataset.name} has missing targets, which TU files cannot hold; use dgl or pyg")
    if not field.vocabulary:
        return values.astype(np.uint8) if values.dtype == bool else values
    pairs = zip(field.vocabulary, values.T, strict=True)
    labels = np.stack([_labels(names)[column] for names, column in pairs], axis=1)
    return np.where(missing, "nan", labels.astype(str)) if missing.any() else labels  # -1 may be a class


def _labels(names: Sequence[str]) -> Array:
    """Categories keep their names where those are whole numbers, and are numbered otherwise."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names)
    return np.array([int(name) for name in names]) if whole else np.arange(len(names))


def _lines(blocks: Sequence[Array]) -> Iterator[str]:
    # NumPy's own text for a float32 is the shortest that reads back the same.
    cells = [block.astype(str) if block.dtype.kind == "f" else block for block in blocks]
    for row in zip(*(block.tolist() for block in cells), strict=True):
        yield ", ".join(str(cell) for part in row for cell in part) + "\n"
