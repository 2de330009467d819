"""What a `Model` is built from: the run's sizes, and the baselines' own parts."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.data.schema import Level
from gnnkit.graph import Graph
from gnnkit.models.heads import Head, make_head
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Prediction
from gnnkit.models.stack import Block
from gnnkit.models.virtual_node import VirtualNode
from gnnkit.nn import Layer
from gnnkit.recipes.model_classes import LAYERS


class InputMaps(ReadsInputs):
    accepts_padding = True

    def forward(self, g: Graph) -> tuple[Tensor, Tensor | None]:  # type: ignore[override]
        return self.encode(g)


class Heads(nn.Module):
    """A head for each level that has targets."""

    def __init__(self, heads: Iterable[Head]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)

    def forward(self, g: Graph, h: Tensor) -> Prediction:
        if len(h) != g.num_nodes:  # kernels check no bounds
            raise InputError(
                f"the head takes a row for each of the {g.num_nodes} nodes, not {list(h.shape)}; "
                "it does the readout itself"
            )
        levels: dict[Level, Tensor] = {head.level: head(g, h) for head in self.heads}  # type: ignore[misc]
        return next(iter(levels.values())) if len(levels) == 1 else levels


class ModelContext(Blueprint):
    @property
    def layers(self) -> int:
        return self.settings.layers

    @property
    def dropout(self) -> float:
        return self.settings.dropout

    @property
    def d_edge(self) -> int:
        """The width of the encoder's `e`; 0 when that is None."""
        return self.settings.edge_width or self.width if self.settings.edge_features else 0

    @property
    def d_out(self) -> int:
        """The columns of a prediction: one for each number, or for each class of each label."""
        if len(self.outputs) > 1:
            levels = " and ".join(f"{level}s" for level in self.outputs)
            raise InputError(f"the targets are on {levels}; use ctx.head, or ctx.outputs for each level")
        return next(iter(self.outputs.values()))

    def encoder(self) -> InputMaps:
        """`g -> (h, e)`, from all of a dataset's inputs and derived features."""
        return InputMaps(self)

    def head(self, width: int) -> Heads:
        """`(g, h) -> prediction`, as `model.head` and `model.readout` say."""
        kind, readout = self.settings.head, self.settings.readout
        return Heads(
            make_head(kind, level, width, count, readout, self.dropout)
            for level, count in self.outputs.items()
        )

    def block(self, layer: str | type[Layer], index: int = 0, **arguments: Any) -> Block:
        """`(g, h, e) -> (h, e)`: a layer, built-in or not, with the stack's norms, activation and so on."""
        cls = LAYERS[choose(layer, LAYERS, "layer")] if isinstance(layer, str) else layer
        if cls.updates_edges and not self.d_edge:
            raise InputError(f"{cls.__name__} updates edge states; add --set model.edge_features=true")
        d_edge = self.width if cls.updates_edges and index else self.d_edge
        ctx = self.context(self.width, self.width, index=index, d_edge=d_edge)
        return Block(cls(ctx, **arguments), ctx)

    def virtual_node(self) -> VirtualNode:
        """`(g, h, v, index) -> (h, v)`, to be called before each of the layers, at first with None for v."""
        return VirtualNode([self.width] * self.layers, self.settings)
