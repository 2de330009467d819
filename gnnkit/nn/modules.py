"""Linear maps, masked norms and perceptrons on gnnkit's operations."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Activation, Backend
from gnnkit.graph import Graph
from gnnkit.nn.layer import Context
from gnnkit.ops.dense import through_tail
from gnnkit.ops.reference import NormState


class OnBackend:
    """A module that is given no graph, and so is told its backend by `use_backend`."""

    backend: Backend = "auto"


def use_backend(network: nn.Module, backend: Backend) -> None:
    for module in network.modules():
        if isinstance(module, OnBackend):
            module.backend = backend


def has_hooks(module: nn.Module | None) -> bool:
    """On the module or within it. torch has no public way to ask."""
    return module is not None and any(
        each._forward_hooks or each._forward_pre_hooks or each._backward_hooks or each._backward_pre_hooks
        for each in module.modules()
    )


class Linear(nn.Linear, OnBackend):
    def forward(self, x: Tensor, relu: bool = False) -> Tensor:
        return ops.linear(x, self.weight, self.bias, relu=relu, backend=self.backend)


class Dropout(nn.Dropout, OnBackend):
    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return ops.dropout(x, self.p if self.training else 0.0, residual, backend=self.backend)


class BatchNorm(nn.Module, OnBackend):
    """Batch norm over the rows inside a mask. Unlike torch's, it accepts a single row."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    @property
    def state(self) -> NormState:
        return NormState(self.weight, self.bias, self.running_mean, self.running_var, self.training)

    def forward(self, x: Tensor, mask: Tensor | None = None, activation: Activation = "none") -> Tensor:
        return ops.batch_norm(x, self.state, mask=mask, activation=activation, backend=self.backend)


class MLP(nn.Module):
    """`depth` linear maps with batch norm and ReLU between them. Pass it `g.node_mask` or its like."""

    def __init__(
        self, d_in: int, d_out: int, depth: int = 2, *, hidden: int | None = None, batch_norm: bool = True
    ) -> None:
        super().__init__()
        if depth < 1:
            raise ValueError(f"an MLP needs a depth of at least 1, not {depth}")
        widths = [d_in, *[hidden or d_out] * (depth - 1), d_out]
        self.maps = nn.ModuleList(Linear(a, b) for a, b in pairwise(widths))
        self.norms = nn.ModuleList(BatchNorm(width) for width in widths[1:-1] if batch_norm)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        *inner, last = self.maps
        for index, linear in enumerate(inner):
            x = self.norms[index](linear(x), mask, "relu") if self.norms else linear(x, relu=True)
        return last(x)


def _size_scale(g: Graph, level: str, dtype: torch.dtype) -> Tensor:
    counts, owner = (g.node_counts, g.graph_of_node) if level == "node" else (g.edge_counts, g.graph_of_edge)
    return counts.clamp(min=1).to(dtype).rsqrt().index_select(0, owner)


class Tail(nn.Module):
    """What follows a layer, as its context asks: size norm, batch norm, activation, residual, dropout.

    Size norm divides by the square root of the number of nodes, or edges, in the row's own graph.
    """

    def __init__(self, ctx: Context, level: Literal["node", "edge"] = "node") -> None:
        super().__init__()
        self.ctx, self.level = ctx, level
        self.norm = BatchNorm(ctx.d_out) if ctx.batch_norm else None

    def forward(self, g: Graph, z: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.dropped(g, through_tail(z, self.arguments(g, z.dtype, residual), g.backend))

    def arguments(self, g: Graph, dtype: torch.dtype, residual: Tensor | None) -> ops.TailArguments:
        """All of it but the dropout, for an operation to apply."""
        return ops.TailArguments(
            None if self.norm is None else self.norm.state,
            g.derived(_size_scale, self.level, dtype) if self.ctx.size_norm else None,
            self.ctx.activation,
            residual,
            g.node_mask if self.level == "node" else g.edge_mask,
        )

    def dropped(self, g: Graph, out: Tensor, residual: Tensor | None = None) -> Tensor:
        return ops.dropout(out, self.ctx.dropout if self.training else 0.0, residual, backend=g.backend)
