"""Faster routes through a layer and its tails, for two layers that most tables hold.

They are chosen by the exact class, since a subclass may compute something else. They call no module, so
a block with a hook inside takes the plain route.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.layers.gatedgcn import GatedGCN
from gnnkit.layers.gcn import GCN
from gnnkit.models.piecewise import in_pieces, suits_pieces
from gnnkit.nn import Layer
from gnnkit.nn.encoders import StateFactors, narrowed

States = tuple[Tensor, Tensor | None]


def _gcn(block: Any, g: Graph, h: Tensor, e: Tensor | None, factors: StateFactors) -> States:
    layer, tail, residual = block.layer, block.tail, block.ctx.skip(h)
    if suits_pieces(tail, g, h):
        return in_pieces(layer, tail, g, h), e
    x, weight = narrowed(h, layer.linear.weight, factors.node)
    if layer.self_loops or g.estimate is not None or weight.shape[0] < weight.shape[1]:
        return tail(g, layer(g, h, e)[0], residual), e
    src_scale, dst_scale = layer.scales(g, h.dtype)
    out = ops.convolve(
        g, x, src_scale, dst_scale, weight, layer.linear.bias, tail.arguments(g, h.dtype, residual)
    )
    return tail.dropped(out), e


def _gated(block: Any, g: Graph, h: Tensor, e: Tensor | None, factors: StateFactors) -> States:
    tail, edge_tail, skip = block.tail, block.edge_tail, block.ctx.skip
    # No head reads the last edge state.
    after = None if block.ctx.is_last else edge_tail.arguments(g, h.dtype, skip(e))
    z, e = block.layer.update(g, h, e, after, factors)
    e = e if after is None else edge_tail.dropped(e)  # first, so that it draws what the plain route draws
    return tail(g, z, skip(h)), e


SHORTCUTS: dict[type[Layer], Callable[..., States]] = {GCN: _gcn, GatedGCN: _gated}


def shortcut_through(block: Any) -> Callable[..., States] | None:
    shortcut = SHORTCUTS.get(type(block.layer))
    return None if shortcut is None or has_hooks(block) else shortcut


def has_hooks(module: nn.Module | None) -> bool:
    """On the module or within it. torch has no public way to ask."""
    return module is not None and any(
        each._forward_hooks or each._forward_pre_hooks or each._backward_hooks or each._backward_pre_hooks
        for each in module.modules()
    )
