"""What a model takes from the training split before it trains. Checkpoints store it."""

import math
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from gnnkit.batching.inputs import InputScaling, InputSurvey, numeric_inputs
from gnnkit.core.spec import DataSettings
from gnnkit.data.columns import take
from gnnkit.data.moments import Moments
from gnnkit.data.records import Array, Fields, GraphColumns
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.data.typed import own_rows
from gnnkit.features.registry import parse_features

_GRAPHS_AT_ONCE = 128
_USUAL = DataSettings()


class Scaling(msgspec.Struct, frozen=True):
    """The network predicts (target - offset) / scale. `mean` is the target's own."""

    offset: list[float]
    scale: list[float]
    mean: list[float]


class Statistics(msgspec.Struct, frozen=True):
    mean_log_degree: float = 1.0
    max_nodes: int = 1
    targets: dict[Level, Scaling] = {}
    # For each categorical input, as "node.x": the numbers that occur in each of its columns.
    seen: dict[str, list[list[int]]] = {}
    inputs: dict[str, InputScaling] = {}  # likewise, for each stored numeric input


def pieces_of(count: int) -> list[Array]:
    """The numbers of `count` graphs, a few at a time."""
    return np.split(np.arange(count), range(_GRAPHS_AT_ONCE, count, _GRAPHS_AT_ONCE))


def in_degrees(graphs: GraphColumns) -> Array:
    """In pieces, since a number for every edge at once would double a dataset's memory."""
    degrees = []
    for piece in (take(graphs, members) for members in pieces_of(len(graphs))):
        first_node = np.repeat(piece.node_offsets[:-1], np.diff(piece.edge_offsets))
        first_node += piece.dst
        degrees.append(np.bincount(first_node, minlength=piece.node_offsets[-1]))
    return np.concatenate(degrees)


def fit_statistics(
    schema: Schema,
    train: GraphColumns | Iterable[GraphColumns],
    settings: DataSettings = _USUAL,
    rows: Mapping[Level, Array] | None = None,
) -> Statistics:
    """From the training graphs, whole or in pieces. It holds one piece at a time.

    Where the graphs hold other parts too, `rows` picks those whose numeric inputs count.
    """
    moments = {f: Moments(f.width) for f in schema.targets if not f.vocabulary}
    derived = {feature.field.key for feature in parse_features(settings.features)}
    inputs = {f: InputSurvey(f) for f in numeric_inputs(schema) if f.key not in derived}
    seen: dict[Field, list[set[int]]] = {
        f: [set() for _ in range(f.width)] for f in schema.fields if f.role == "input" and f.vocabulary
    }
    log_degrees, nodes, max_nodes = [], 0, 1
    for piece in [train] if isinstance(train, GraphColumns) else train:
        for field, found in moments.items():
            found.add(piece.fields(field.level)[field.name])
        for field, survey in inputs.items():
            fields = piece.fields(field.level)
            survey.add(fields[field.name][_fitted_rows(field, fields, rows[field.level] if rows else None)])
        for field, sets in seen.items():
            for values, column in zip(sets, _columns(piece, field), strict=True):
                values.update(np.unique(column).tolist())
        log_degrees.append(np.log1p(in_degrees(piece)).sum())
        nodes += int(piece.node_offsets[-1])
        max_nodes = max(max_nodes, int(np.diff(piece.node_offsets).max()))
    return Statistics(
        mean_log_degree=math.fsum(log_degrees) / max(nodes, 1),
        max_nodes=max_nodes,
        targets={field.level: _scaling(each, schema.target_scaling) for field, each in moments.items()},
        seen={field.key: list(map(sorted, each)) for field, each in seen.items()},
        inputs={field.key: survey.scaling(settings) for field, survey in inputs.items()},
    )


def _fitted_rows(field: Field, fields: Fields, training: Array | None) -> Array | slice:
    """A type with no training rows, such as the papers of labelled authors, is fitted on all of its own."""
    own = own_rows(field, fields)
    if training is None or isinstance(own, slice):
        return own if training is None else training
    return own & training if (own & training).any() else own


def _columns(graphs: GraphColumns, field: Field) -> Array:
    return graphs.fields(field.level)[field.name].reshape(-1, field.width).T


def _scaling(found: Moments, rule: str) -> Scaling:
    scale = {"none": np.ones(1), "standard": found.deviation, "max": found.high}[rule]
    return Scaling(
        offset=np.where(rule == "standard", found.mean, 0.0).tolist(),
        scale=np.where((found.count > 0) & (scale != 0), scale, 1.0).tolist(),
        mean=found.mean.tolist(),
    )
