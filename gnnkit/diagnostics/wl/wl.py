"""`gnnkit wl`: counts the graphs that colour refinement, or a model, cannot tell apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.data.colours import number_rows
from gnnkit.data.columns import concatenate, take
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, Level, Schema
from gnnkit.datasets.generation.generate import ensure_dataset
from gnnkit.datasets.published.brec import FAMILY
from gnnkit.datasets.user.graph6 import read_graph6
from gnnkit.diagnostics.wl.pairs import PairCount, chosen_pairs, count_by_classes, count_by_training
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
    pairs: bool = False,
    families: Sequence[str] = (),
    untrained: bool = False,
    data_dir: PathLike | None = None,
) -> Distinction | PairCount:
    """`source` is a graph6 file or a dataset. `inputs` says which of a dataset's inputs count.

    With `pairs`, as always for BREC, graph 2k is compared with graph 2k + 1 alone, and a model takes the
    paired test unless it is to stay `untrained`.
    """
    for misused, cause in (
        (model is not None and weights is not None, "give --model or --weights, not both"),
        (lambda_ is not None and weights is None, "--lambda goes with --weights; a model takes --set"),
        (not 0 <= (lambda_ or 0) <= _MOST_LAMBDA, f"--lambda must be from 0 to {_MOST_LAMBDA}"),
        (model is None and (settings or seed is not None), "--set and --seed go with --model"),
        (model is None and untrained, "--untrained goes with --model"),
    ):
        if misused:
            raise InputError(cause)
    weights = None if weights is None else choose(weights, ("omega", "p"), "weights")
    name, graphs, schema, family = _read(source, _INPUTS[choose(inputs, _INPUTS, "inputs")], data_dir)
    chosen = chosen_pairs(name, len(graphs), family, families) if pairs or families or family else None
    if chosen and model is not None and not untrained:
        return count_by_training(name, graphs, schema, chosen, model, seed or 0, settings or {})
    if chosen:
        graphs = take(graphs, [2 * pair + side for pair in chosen for side in (0, 1)])
    if model is None:
        classes, found = _refined(name, graphs, weights, lambda_)
    else:
        from gnnkit.diagnostics.wl.untrained_network import separate

        parted = separate(model, name, graphs, schema, seed or 0, settings or {})
        classes, found = parted.classes, _count(name, f"untrained {model}", parted.classes)
        found = replace(found, layers=parted.layers, tolerance=parted.tolerance)
    return count_by_classes(name, found.test, chosen, classes, found.layers) if chosen else found


def _refined(
    name: str, graphs: GraphColumns, weights: str | None, lambda_: int | None
) -> tuple[Array, Distinction]:
    test, tags = "1-WL", _labels(graphs.edge, len(graphs.src))
    if weights is not None:
        lambda_ = 1 if lambda_ is None else lambda_
        test = f"1-WL with {weights}, lambda = {lambda_}"
        tags = number_rows(np.column_stack([tags, structural_tags(graphs, cast(Weights, weights), lambda_)]))
    of_graph = np.repeat(_labels(graphs.graph, len(graphs)), np.diff(graphs.node_offsets))
    classes, rounds = refine(graphs, _labels({**graphs.node, "": of_graph}, len(of_graph)), tags)
    return classes, replace(_count(name, test, classes), rounds=rounds)


def _read(
    source: PathLike, levels: tuple[Level, ...], data_dir: PathLike | None
) -> tuple[str, GraphColumns, Schema, list[str]]:
    """The source's name, its graphs with only the inputs at `levels`, and any family of each graph."""
    path = Path(source)
    if path.is_file() or (not path.exists() and (path.suffix in (".g6", ".gz") or len(path.parts) > 1)):
        graphs = concatenate(read_graph6(path), Schema(()))
        if not len(graphs):
            raise InputError("it holds no graphs", path=path)
        return str(path), graphs, Schema(()), []
    dataset = ensure_dataset(str(source), data_dir=data_dir)
    log.info("Dataset: %s", dataset.label)
    schema = Schema(tuple(field for level in levels for field in dataset.schema.at(level, "input")))
    graphs = dataset.read()
    node, edge, graph = ({f.name: graphs.fields(level)[f.name] for f in schema.at(level)} for level in LEVELS)
    numbers = graphs.graph[FAMILY.name] if FAMILY in dataset.schema.fields else ()
    family = [names[number] for names in FAMILY.vocabulary or () for number in numbers]
    return dataset.name, replace(graphs, node=node, edge=edge, graph=graph), schema, family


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
