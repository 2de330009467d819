"""The one stack that turns any layer into a model: input map, layers with their tails, head."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Fraction
from gnnkit.graph import Graph
from gnnkit.models.heads import make_head
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.models.plugins.fusion import fused_as
from gnnkit.models.virtual_node import VirtualNode
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.encoders import NO_FACTORS, StateFactors
from gnnkit.nn.modules import has_hooks

_JUMPS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "cat": lambda states: torch.cat(states, dim=1),
    "max": lambda states: torch.stack(states).amax(0),
    "sum": lambda states: torch.stack(states).sum(0),
}


class Block(nn.Module):
    """A layer and its tail. The residual is left out where the width changes.

    With `linear_skip`, a linear map of the input joins the layer's output before the tail.
    """

    def __init__(self, layer: Layer, ctx: Context, *, linear_skip: bool = False) -> None:
        super().__init__()
        self.layer, self.ctx = layer, ctx
        self.skip = Linear(ctx.d_in, ctx.d_out) if linear_skip else None
        if layer.normalises_itself:
            ctx = replace(ctx, batch_norm=False, size_norm=False, dropout=0.0)
        self.tail = None if layer.owns_tail else Tail(ctx)
        self.edge_tail = Tail(ctx, "edge") if layer.updates_edges and not layer.owns_tail else None

    @property
    def is_fused(self) -> bool:
        """`with_tails` reads its modules' weights without calling them, which would pass a hook over."""
        return "with_tails" in vars(type(self.layer)) and self.skip is None and not has_hooks(self)

    def forward(
        self, g: Graph, h: Tensor, e: Tensor | None, factors: StateFactors = NO_FACTORS
    ) -> tuple[Tensor, Tensor | None]:
        if self.is_fused:
            tails = [tail for tail in (self.tail, self.edge_tail) if tail is not None]
            return self.layer.with_tails(g, h, e, tails, factors)
        z, new_e = self.layer(g, h, e)
        z = z if self.skip is None else z + self.skip(h)
        # No head reads the last edge state.
        if self.edge_tail is not None and e is not None and not self.ctx.is_last:
            new_e = self.edge_tail(g, new_e, self.ctx.skip(e))
        return z if self.tail is None else self.tail(g, z, self.ctx.skip(h)), new_e


class Stack(ReadsInputs):
    accepts_padding = True

    def __init__(self, plan: Blueprint, *, encoding_share: Fraction = 0.0, linear_skip: bool = False) -> None:
        super().__init__(plan, encoding_share)
        settings, layer = plan.settings, plan.layer
        assert layer is not None
        widths = [self.d_node, *[plan.width] * (settings.layers - 1), last_width(plan)]
        d_edge = self.d_edge
        self.blocks = nn.ModuleList()
        for index, (d_in, d_out) in enumerate(pairwise(widths)):
            ctx = plan.context(d_in, d_out, index=index, d_edge=d_edge, edge_types=self.edge_types)
            if ctx.is_last and settings.head == "none":
                ctx = replace(ctx.bare(), gives_logits=True)
            self.blocks.append(Block(plan.make_layer(ctx), ctx, linear_skip=linear_skip))
            d_edge = ctx.d_out if layer.updates_edges else d_edge

        self.jk, self.read_all_layers = settings.jk, settings.head == "all-layers" and not settings.jk
        read = widths if self.read_all_layers else [sum(widths[1:]) if self.jk == "cat" else widths[-1]]
        self.levels = list(plan.outputs)
        self.heads = nn.ModuleList(
            nn.ModuleList(
                make_head(settings.head, level, width, count, settings.readout, settings.dropout)
                for width in read
            )
            for level, count in plan.outputs.items()
        )
        self.virtual_node = VirtualNode(widths[:-1], settings) if settings.virtual_node else None

    def forward(self, g: Graph) -> Output:
        # Fused together, the input map and the layers can take a linear map of edge types on their table.
        states = fused_as(self.blocks[0].layer, self._node_states, g) if self.d_edge else self._node_states(g)
        levels, read = {}, [_JUMPS[self.jk](states)] if self.jk else states
        read = [self.before_head(g, state) for state in read]
        for level, heads in zip(self.levels, self.heads, strict=True):
            first, *others = (head(g, state) for head, state in zip(heads.children(), read, strict=True))
            levels[level] = sum(others, first)
        return Output(levels)

    def _node_states(self, g: Graph) -> list[Tensor]:
        """Those that the heads read."""
        h, e = self.encode(g)
        earlier, v, factors = [], None, self.factors(g) if self.blocks[0].is_fused else NO_FACTORS
        for index, block in enumerate(self.blocks):
            earlier += [h] if self.read_all_layers or (self.jk and index) else []
            if self.virtual_node is not None:
                (h, v), factors = self.virtual_node(g, h, v, index), factors._replace(node=None)
            h, e = block(g.for_layer(index), h, e, factors)
            factors = NO_FACTORS
        return [*earlier, h]

    def before_head(self, g: Graph, h: Tensor) -> Tensor:
        return h

    def first_layer(self) -> nn.Module:
        return self.blocks[0]


def last_width(plan: Blueprint) -> int:
    if plan.settings.jk in ("max", "sum"):
        return plan.width
    if plan.settings.head != "none" or plan.schema.links:
        return plan.settings.last_width or plan.width
    if len(plan.outputs) > 1 or "edge" in plan.outputs:
        raise InputError(
            "model.head = 'none' suits only node targets or graph targets, not edges or both",
            about="model.head",
        )
    return next(iter(plan.outputs.values()))
