"""From nodes to graphs."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.triton.launch import as_matrix
from gnnkit.ops.triton.reductions import segment_max
from gnnkit.ops.triton.segments import segment_sum


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor) -> Tensor:
        ctx.g = g
        return segment_sum(g.node_ptr, h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, grad.index_select(0, ctx.g.graph_of_node)


def pool(g: Graph, h: Tensor, reduce: str) -> Tensor:
    if h.dim() != 2:
        return pool(g, as_matrix(h), reduce).reshape(g.num_graphs, *h.shape[1:])
    if reduce == "max":
        return segment_max(g.node_ptr, h)
    summed = _Sum.apply(g, h)
    return summed if reduce == "sum" else summed / g.node_counts.clamp(min=1)[:, None]
