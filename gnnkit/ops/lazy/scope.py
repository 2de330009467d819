"""One call of a user's layer or model, and the ways in which its expressions get their values."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.graph import Graph
from gnnkit.ops.lazy import fused, plain
from gnnkit.ops.lazy.expressions import Node, edge_rows, program_of
from gnnkit.ops.lazy.kernels.groups import KnownIndices

# torch.utils.checkpoint counts what is saved for backward. Before torch 2.8 nobody can ask for its hooks.
_saving_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: None)


def is_in_custom_function() -> bool:
    """Only an autograd function's `forward` and inference mode turn forward-mode derivatives off."""
    return not torch._C._is_fwd_grad_enabled()


def _known_indices(g: Graph) -> KnownIndices:
    return KnownIndices()


@dataclass(eq=False)
class Scope:
    """Without `has_kernels`, only linear maps move, and nothing reads a tensor on the host."""

    graph: Graph
    has_kernels: bool
    done: Counter[str] = field(default_factory=Counter)
    has_gradients: bool = field(default_factory=torch.is_grad_enabled)
    is_open: bool = True

    @property
    def indices(self) -> KnownIndices:
        return self.graph.derived(_known_indices)

    def is_as_entered(self) -> bool:
        """Expressions record none of torch's modes, so they grow only while those are the usual ones."""
        return not (
            torch.is_grad_enabled() != self.has_gradients
            or is_in_custom_function()
            or torch._C._is_any_autocast_enabled()
            or torch._C._are_functorch_transforms_active()
            or _saving_hooks(True)
        )

    @contextmanager
    def as_entered(self) -> Iterator[None]:
        with torch._C.DisableTorchFunction(), ExitStack() as modes:
            if not self.is_as_entered():
                modes.enter_context(torch.inference_mode(False))
                modes.enter_context(torch.set_grad_enabled(self.has_gradients))
                modes.enter_context(torch.autocast(self.graph.device.type, enabled=False))
                if _saving_hooks(True):
                    modes.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x))
            yield

    def product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return (fused.product if self.has_kernels else functional.linear)(x, weight, bias)

    def values(self, node: Node, edges: int) -> Tensor:
        """A new [edges, width] matrix."""
        node = node.stored or node
        if node.op == "edge":
            return node.tensor.reshape(edges, -1).clone()
        if node.op == "linear":
            rows, weight, *bias = node.args
            self.done["edge products"] += 1
            x = self.settled(rows, edges).tensor.reshape(edges, -1)
            return self.product(x, weight.tensor, bias[0].tensor if bias else None)
        program, tensors = program_of(node, edges)
        if not self.has_kernels:
            return plain.evaluate(program, tensors)
        self.done["kernels"] += 1
        return fused.Store.apply(program, *tensors)

    def settled(self, node: Node, edges: int) -> Any:
        """A leaf with the node's values, which later expressions read in its place."""
        if node.op != "edge" and node.stored is None:
            node.stored = edge_rows(self.values(node, edges))
        return node.stored or node
