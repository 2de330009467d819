"""A GCN block. Backward adds the residual's gradient while it sums over the reversed edges."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.dense import through_tail
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import TailArguments
from gnnkit.ops.triton.launch import all_float32
from gnnkit.ops.triton.segments import reverse, segment_sum


class _SumAndSkip(torch.autograd.Function):
    """It also gives h back, so that both of h's gradients arrive together."""

    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, src_scale: Tensor, dst_scale: Tensor) -> tuple[Tensor, Tensor]:
        ctx.g = g
        ctx.save_for_backward(src_scale, dst_scale)
        return segment_sum(g.in_ptr, h, g.src, row_scale=src_scale, own_scale=dst_scale), h

    @staticmethod
    @first_order
    def backward(ctx: Any, by_sum: Tensor, by_skip: Tensor) -> tuple[Tensor | None, ...]:
        (src_scale, dst_scale), (ptr, dst, _) = ctx.saved_tensors, ctx.g.derived(reverse)
        grad_h = segment_sum(ptr, by_sum, dst, row_scale=dst_scale, own_scale=src_scale, plus=by_skip)
        return None, grad_h, None, None


def convolve(
    g: Graph,
    h: Tensor,
    src_scale: Tensor,
    dst_scale: Tensor,
    weight: Tensor,
    bias: Tensor,
    tail: TailArguments,
) -> Tensor | None:
    """None where only the separate operations will do, or where they launch no more."""
    constant = all(each.shape == h.shape[:1] and not each.requires_grad for each in (src_scale, dst_scale))
    if tail.residual is not h or not (constant and all_float32(g.src, h, src_scale, dst_scale)):
        return None
    summed, skip = _SumAndSkip.apply(g, h, src_scale, dst_scale)
    return through_tail(reference.linear(summed, weight, bias), tail._replace(residual=skip), g.backend)
