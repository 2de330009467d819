"""`gnnkit wl`: counts the graphs that colour refinement, or an untrained model, cannot tell apart."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.data.colours import number_rows
from gnnkit.data.columns import concatenate
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, Level, Schema
from gnnkit.data.store import load_dataset
from gnnkit.datasets.user.graph6 import read_graph6
from gnnkit.diagnostics.wl.refinement import Weights, refine, structural_tags

_INPUTS: dict[str, tuple[Level, ...]] = {"none": (), "nodes": ("node",), "all": LEVELS}
_MOST_LAMBDA = 100


@dataclass(frozen=True)
class Distinction:
    """`rounds` belongs to refinement, and `layers` and `tolerance` to a model."""

    source: str
    test: str
    graphs: int
    classes: int
    undistinguished_pairs: int
    rounds: int | None = None
    layers: int | None = None
    tolerance: float | None = None


def wl(
    source: PathLike,
    *,
    model: str | None = None,
    weights: str | None = None,
    lambda_: int | None = None,
    inputs: str = "nodes",
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    data_dir: PathLike | None = None,
) -> Distinction:
    """`source` is a graph6 file or a dataset. `inputs` says which of a dataset's inputs count."""
    for misused, cause in (
        (model is not None and weights is not None, "give --model or --weights, not both"),
        (lambda_ is not None and weights is None, "--lambda goes with --weights; a model takes --set"),
        (not 0 <= (lambda_ or 0) <= _MOST_LAMBDA, f"--lambda must be from 0 to {_MOST_LAMBDA}"),
        (model is None and (settings or seed is not None), "--set and --seed go with --model"),
    ):
        if misused:
            raise InputError(cause)
    weights = None if weights is None else choose(weights, ("omega", "p"), "weights")
    name, graphs, schema = _read(source, _INPUTS[choose(inputs, _INPUTS, "inputs")], data_dir)
    if model is not None:
        from gnnkit.diagnostics.wl.untrained_network import separate

        found = separate(model, name, graphs, schema, seed or 0, settings or {})
        return replace(
            _count(name, f"untrained {model}", found.classes), layers=found.layers, tolerance=found.tolerance
        )
    test, tags = "1-WL", _labels(graphs.edge, len(graphs.src))
    if weights is not None:
        lambda_ = 1 if lambda_ is None else lambda_
        test = f"1-WL with {weights}, lambda = {lambda_}"
        tags = number_rows(np.column_stack([tags, structural_tags(graphs, cast(Weights, weights), lambda_)]))
    of_graph = np.repeat(_labels(graphs.graph, len(graphs)), np.diff(graphs.node_offsets))
    classes, rounds = refine(graphs, _labels({**graphs.node, "": of_graph}, len(of_graph)), tags)
    return replace(_count(name, test, classes), rounds=rounds)


def _read(
    source: PathLike, levels: tuple[Level, ...], data_dir: PathLike | None
) -> tuple[str, GraphColumns, Schema]:
    """The source's name, and its graphs with only the inputs at `levels`."""
    path = Path(source)
    if path.is_file() or (not path.exists() and (path.suffix in (".g6", ".gz") or len(path.parts) > 1)):
        graphs = concatenate(read_graph6(path), Schema(()))
        if not len(graphs):
            raise InputError("it holds no graphs", path=path)
        return str(path), graphs, Schema(())
    dataset = load_dataset(source, data_dir=data_dir)
    log.info("Dataset: %s", dataset.label)
    schema = Schema(tuple(field for level in levels for field in dataset.schema.at(level, "input")))
    graphs = dataset.read()
    node, edge, graph = ({f.name: graphs.fields(level)[f.name] for f in schema.at(level)} for level in LEVELS)
    return dataset.name, replace(graphs, node=node, edge=edge, graph=graph), schema


def _labels(fields: Mapping[str, Array], rows: int) -> Array:
    """Equal numbers for the rows that are equal in every field."""
    # A gap equals no number, not even itself, and no input is infinite.
    known = (
        np.where(np.isnan(each), np.inf, each) if each.dtype.kind == "f" else each for each in fields.values()
    )
    numbered = [number_rows(values.reshape(rows, -1)) for values in known if rows]
    return number_rows(np.column_stack([np.zeros(rows, np.int64), *numbered]))


def _count(source: str, test: str, classes: Array) -> Distinction:
    sizes = np.bincount(classes)
    return Distinction(source, test, len(classes), len(sizes), int((sizes * (sizes - 1) // 2).sum()))
