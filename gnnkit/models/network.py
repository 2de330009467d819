"""What every network is given, and what it gives back."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import msgspec
from torch import Tensor, nn

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.statistics import Statistics
from gnnkit.core.spec import ModelSettings
from gnnkit.data.schema import Level, Schema
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer
from gnnkit.nn.auxiliary import AddsLosses

Prediction = Tensor | dict[Level, Tensor]

_MOST_COMBINATIONS = 256


@dataclass(frozen=True)
class Blueprint:
    """A network is built as `Class(blueprint, **args)`. Of `model.args`, it takes those that it names."""

    settings: ModelSettings
    schema: Schema
    statistics: Statistics
    outputs: dict[Level, int]
    layer: type[Layer] | None = None
    layer_args: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        assert self.settings.width is not None
        return self.settings.width

    @property
    def edge_sizes(self) -> tuple[int, ...]:
        """Empty unless the layer reads a table, and the one edge input is categories that fit in one."""
        fields = self.schema.at("edge", "input")
        wanted = self.layer and self.layer.reads_edge_table and self.settings.edge_features
        if not wanted or [field.name for field in fields] != ["x"]:
            return ()
        sizes = tuple(map(len, fields[0].vocabulary or ()))
        return sizes if len(sizes) == 1 or math.prod(sizes) <= _MOST_COMBINATIONS else ()

    def without_edge_inputs(self) -> Self:
        return replace(self, settings=msgspec.structs.replace(self.settings, edge_features=False))

    def context(self, d_in: int, d_out: int, **others: Any) -> Context:
        settings = self.settings
        shared = {
            "layers": settings.layers,
            "batch_norm": settings.batch_norm,
            "size_norm": settings.size_norm,
            "activation": settings.activation,
            "dropout": settings.dropout,
            "mean_log_degree": self.statistics.mean_log_degree,
            "max_nodes": self.statistics.max_nodes,
            "residual": settings.residual,
            "edge_sizes": self.edge_sizes,
        }
        return Context(d_in, d_out, **{**shared, **others})

    def make_layer(self, ctx: Context) -> Layer:
        assert self.layer is not None
        return self.layer(ctx, **self.layer_args)


@dataclass(frozen=True)
class Output:
    """A row of logits or values for each node, edge or graph that has targets."""

    levels: dict[Level, Tensor]


class Model(AddsLosses):
    """A whole network, built as `Class(ctx, **model.args)`, where `ctx` is a `ModelContext`."""

    accepts_padding: ClassVar[bool] = False  # as a `Layer` does, and provided that its layers do
    idle_settings: ClassVar[Collection[str]] = ()  # it does not read these, so a change of one is refused

    def forward(self, g: Graph) -> Prediction | Output:
        """A row for each node, edge or graph that has targets. Where several levels have, a dict of those."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(g)")


class Network(Model):
    """A model as the engine takes it: its predictions are always by level."""

    def forward(self, g: Graph) -> Output:
        raise NotImplementedError

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        """Fit, once and before the first epoch, whatever the task's gradient does not. Keep it in buffers."""

    def first_layer(self) -> nn.Module:
        """The part to which `optim.decayed = "first-layer"` confines weight decay."""
        return next(self.children())
