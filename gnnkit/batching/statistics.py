"""What a model takes from the training split before it trains. Checkpoints store it."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from gnnkit.data.columns import take
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field, Level, Schema

_GRAPHS_AT_ONCE = 128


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


class _Moments:
    """Of a column's known values, merged piece by piece (Chan et al. 1979) so that nothing cancels."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares, self.largest = 0, 0.0, 0.0, -math.inf

    def add(self, column: Array) -> None:
        known = column[~np.isnan(column)].astype(np.float64)
        if len(known):
            step, share = float(known.mean()) - self.mean, len(known) / (self.count + len(known))
            self.squares += float(known.var()) * len(known) + step**2 * self.count * share
            self.count, self.mean = self.count + len(known), self.mean + step * share
            self.largest = max(self.largest, float(known.max()))

    def scale(self, rule: str) -> float:
        if not self.count:
            return 1.0
        return {"none": 1.0, "standard": math.sqrt(self.squares / self.count), "max": self.largest}[
            rule
        ] or 1.0


def fit_statistics(schema: Schema, train: GraphColumns | Iterable[GraphColumns]) -> Statistics:
    """From the training graphs, whole or in pieces. It holds one piece at a time."""
    moments = {f: [_Moments() for _ in range(f.width)] for f in schema.targets if not f.vocabulary}
    seen: dict[Field, list[set[int]]] = {
        f: [set() for _ in range(f.width)] for f in schema.fields if f.role == "input" and f.vocabulary
    }
    log_degrees, nodes, max_nodes = [], 0, 1
    for piece in [train] if isinstance(train, GraphColumns) else train:
        for field, columns in moments.items():
            for each, column in zip(columns, _columns(piece, field), strict=True):
                each.add(column)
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
        seen={f"{field.level}.{field.name}": list(map(sorted, each)) for field, each in seen.items()},
    )


def _columns(graphs: GraphColumns, field: Field) -> Array:
    return graphs.fields(field.level)[field.name].reshape(-1, field.width).T


def _scaling(columns: list[_Moments], rule: str) -> Scaling:
    return Scaling(
        offset=[each.mean if rule == "standard" else 0.0 for each in columns],
        scale=[each.scale(rule) for each in columns],
        mean=[each.mean for each in columns],
    )
