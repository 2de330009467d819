"""Users' code runs as plain torch until a run has chosen to fuse it."""

from collections.abc import Callable
from typing import Any

from torch import nn

from gnnkit.core.runs import Fusion
from gnnkit.graph import Graph


class Fusable:
    """A user's layer or model. Its names lie beside the user's own, hence their prefix."""

    _gnnkit_may_fuse = True
    _gnnkit_fusion: Fusion | None = None

    def _gnnkit_call(self, forward: Callable[..., Any], g: Graph, *states: Any) -> Any:
        if self._gnnkit_fusion is None or g.backend != "auto":
            return forward(g, *states)
        from gnnkit.ops.lazy.mode import call_fused

        return call_fused(self._gnnkit_fusion, g, lambda: forward(g, *states))


def fused_as(layer: object, forward: Callable[[Graph], Any], g: Graph) -> Any:
    """`forward(g)`, fused if that layer is."""
    return layer._gnnkit_call(forward, g) if isinstance(layer, Fusable) else forward(g)


def is_fusable(network: nn.Module) -> bool:
    return any(isinstance(module, Fusable) and module._gnnkit_may_fuse for module in network.modules())


def use_fusion(network: nn.Module, fusion: Fusion | None) -> None:
    for module in network.modules():
        if isinstance(module, Fusable):
            module._gnnkit_fusion = fusion
