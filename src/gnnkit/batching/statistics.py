"""What a model takes from the training split before it trains. Checkpoints store it."""

import msgspec
import numpy as np

from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Level, Schema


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


def in_degrees(graphs: GraphColumns) -> Array:
    first_node = np.repeat(graphs.node_offsets[:-1], np.diff(graphs.edge_offsets))
    first_node += graphs.dst
    return np.bincount(first_node, minlength=graphs.node_offsets[-1])


def fit_statistics(schema: Schema, train: GraphColumns) -> Statistics:
    targets, seen = {}, {}
    for field in schema.fields:
        if field.role == "extra":
            continue
        columns = train.fields(field.level)[field.name].reshape(-1, field.width).T
        if field.role == "target" and not field.vocabulary:
            targets[field.level] = _fit_scaling(columns, schema.target_scaling)
        elif field.role == "input" and field.vocabulary:
            seen[f"{field.level}.{field.name}"] = [np.unique(column).tolist() for column in columns]
    degrees = in_degrees(train)
    return Statistics(
        mean_log_degree=float(np.log1p(degrees).mean()) if len(degrees) else 0.0,
        max_nodes=int(np.diff(train.node_offsets).max()),
        targets=targets,
        seen=seen,
    )


def _fit_scaling(columns: Array, rule: str) -> Scaling:
    scaling = Scaling([], [], [])
    for column in columns.astype(np.float64):
        known = column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1)
        scale = {"none": 1.0, "standard": known.std(), "max": known.max()}[rule]
        scaling.offset.append(float(known.mean()) if rule == "standard" else 0.0)
        scaling.scale.append(float(scale) or 1.0)
        scaling.mean.append(float(known.mean()))
    return scaling
