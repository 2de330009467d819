"""Numeric inputs as a network gets them: filled and standardised by what the training rows held."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from gnnkit.core.spec import DataSettings
from gnnkit.data.columns import edge_ends, offsets_at
from gnnkit.data.moments import Moments
from gnnkit.data.precision import digits_for
from gnnkit.data.records import Array, Fields, GraphColumns, Split
from gnnkit.data.schema import LEVELS, Field, Level, Schema
from gnnkit.data.typed import TYPE

# A weight's zero means "no edge", and layers that multiply by it need it to stay positive.
_WEIGHTS = ("weight", "weights", "edge_weight", "edge weight", "w")
_LARGEST_USUAL, _LEAST_USUAL_SPREAD = 1e3, 1e-4


class InputScaling(msgspec.Struct, frozen=True):
    """For each column of a field. A gap is taken as `mean`, and the network gets (value - offset) / scale."""

    mean: list[float]
    low: list[float]
    high: list[float]
    offset: list[float] | None = None  # None, as is `scale`, where the field is not standardised
    scale: list[float] | None = None
    of_type: int | None = None  # the field's: the rows of other types stay 0, and are never out of range

    def apply(self, values: Array, beside: Fields) -> Array:
        """`beside` are all the arrays of the field's level."""
        if self.scale is None and not np.isnan(values).any():
            return values
        rows = values.reshape(len(values), len(self.mean))
        rows = np.where(np.isnan(rows), self.mean, rows)
        if self.scale is not None:
            with np.errstate(over="ignore"):  # such a row gets no finite prediction, and says so
                rows = ((rows - self.offset) / self.scale).astype(np.float32)
        if self.of_type is not None:
            rows[beside[TYPE] != self.of_type] = 0
        return rows.reshape(values.shape)

    def far_outside(self, values: Array, beside: Fields) -> Array:
        """[rows, columns]: whether a value is further from the training range than that is wide."""
        low, high, rows = np.array(self.low), np.array(self.high), values.reshape(-1, len(self.mean))
        reach = np.where(low < high, high - low, np.where(high, np.abs(high), 1))
        far = (rows < low - reach) | (rows > high + reach)
        return far if self.of_type is None else far & (beside[TYPE] == self.of_type)[:, None]

    def span(self, column: int) -> str:
        return f"{self._text(column, self.low[column])} to {self._text(column, self.high[column])}"

    def beside_range(self, column: int, value: float) -> str:
        return f"{self._text(column, value)} (training had {self.span(column)})"

    def _text(self, column: int, value: float) -> str:
        return f"{value:.{digits_for(self.high[column], self.high[column] - self.low[column], 6)}g}"


Scalings = Mapping[str, InputScaling]  # by the field's key, such as "node.x"


class InputSurvey:
    """What one numeric input holds in the training rows."""

    def __init__(self, field: Field) -> None:
        self.field, self.moments = field, Moments(field.width)
        self.only_flags = np.ones(field.width, bool)

    def add(self, rows: Array) -> None:
        rows = rows.reshape(len(rows), self.field.width)
        self.moments.add(rows)
        self.only_flags &= ((rows == 0) | (rows == 1) | np.isnan(rows)).all(axis=0)

    def scaling(self, settings: DataSettings) -> InputScaling:
        field, found = self.field, self.moments
        low, high = (np.where(found.count, end, 0.0) for end in (found.low, found.high))
        fitted = InputScaling(found.mean.tolist(), low.tolist(), high.tolist(), of_type=field.of_type)
        if not is_standardised(field, settings) or self.only_flags.all():
            return fitted
        names = field.columns or [field.name] * field.width
        weights = np.array([field.level == "edge" and name.lower() in _WEIGHTS for name in names]) & (
            low >= 0
        )
        offset = np.where(self.only_flags | weights, 0.0, found.mean)
        scale = np.where(weights | (found.deviation == 0), np.abs(found.mean), found.deviation)
        scale = np.where(self.only_flags | (scale == 0), 1.0, scale)
        return msgspec.structs.replace(fitted, offset=offset.tolist(), scale=scale.tolist())


def numeric_inputs(schema: Schema) -> list[Field]:
    return [f for f in schema.fields if f.role == "input" and not f.vocabulary and f.dtype != "str"]


def is_standardised(field: Field, settings: DataSettings) -> bool:
    if settings.row_normalise and field.key == "node.x":
        return False
    return "standardised" in field.traits if settings.standardise is None else settings.standardise


def training_rows(graphs: GraphColumns, split: Split) -> dict[Level, Array]:
    """For a split of nodes or edges, as masks: those, the edges into them or their ends, and their graphs."""
    node, edge = (np.zeros(offsets_at(graphs, level)[-1], bool) for level in ("node", "edge"))
    src, dst = edge_ends(graphs)
    if split.level == "node":
        node[split.train] = True
        edge = node[dst]
    else:
        edge[split.train] = True
        node[src[edge]] = node[dst[edge]] = True
    return {"node": node, "edge": edge, "graph": np.logical_or.reduceat(node, graphs.node_offsets[:-1])}


def prepared(graphs: GraphColumns, scalings: Scalings, settings: DataSettings) -> GraphColumns:
    """Stored or new graphs, with their inputs as the network takes them."""
    node, edge, graph = (
        {
            name: scalings[key].apply(values, fields) if (key := f"{level}.{name}") in scalings else values
            for name, values in fields.items()
        }
        for level, fields in zip(LEVELS, map(graphs.fields, LEVELS), strict=True)
    )
    if settings.row_normalise:
        node["x"] = _row_normalised(node["x"])
    return replace(graphs, node=node, edge=edge, graph=graph)


def _row_normalised(x: Array) -> Array:
    """Each row divided by the sum of its magnitudes."""
    x = x if x.dtype == np.float64 else x.astype(np.float32)
    sums = np.abs(x).sum(axis=tuple(range(1, x.ndim)), keepdims=True)
    return x / np.where(sums > 0, sums, 1)


def badly_scaled(schema: Schema, scalings: Scalings, settings: DataSettings) -> Iterator[str]:
    """A warning for each field that reaches the network at a scale from which it can hardly learn."""
    for field in numeric_inputs(schema):
        fitted = scalings.get(field.key)
        if fitted is None or fitted.scale or (settings.row_normalise and field.key == "node.x"):
            continue
        low, high = np.array(fitted.low), np.array(fitted.high)
        narrow = (low < high) & (high - low < _LEAST_USUAL_SPREAD)
        for column in np.flatnonzero(narrow | (np.maximum(-low, high) > _LARGEST_USUAL))[:1]:
            yield (
                f"The {field.level} input {field.column_name(column)!r} runs from {fitted.span(column)} "
                "and is not standardised, which can ruin the score; --set data.standardise=true does that."
            )
