"""A node's state on its edges. torch's own backward would add the edges' gradients up with atomics."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import as_matrix
from gnnkit.ops.triton.segments import segment_sum, sum_by_source


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, at_source: bool) -> Tensor:
        ctx.g, ctx.shape, ctx.at_source = g, h.shape, at_source
        return h.index_select(0, g.src if at_source else g.dst)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        g, grad = ctx.g, as_matrix(grad)
        summed = sum_by_source(g, grad) if ctx.at_source else segment_sum(g.in_ptr, grad)
        return None, summed.view(ctx.shape), None


def gather_src(g: Graph, h: Tensor) -> Tensor:
    return _Gather.apply(g, h, True)


def gather_dst(g: Graph, h: Tensor) -> Tensor:
    return _Gather.apply(g, h, False)
