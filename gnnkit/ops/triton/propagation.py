"""Weighted sums over neighbourhoods. Backward is the same sum over the reversed edges."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.segments import reverse, segment_sum
from gnnkit.ops.triton.tiles import COLUMNS, ENTRIES, load_rows, look_up, own_block


@kernel()
def _edge_products(
    src: tl.tensor, dst: tl.tensor, h: tl.tensor, grad: tl.tensor, src_scale: tl.tensor, dst_scale: tl.tensor,
    out: tl.tensor, edges: tl.tensor, width: tl.tensor, heads: tl.tensor,
) -> None:  # fmt: skip
    k, head = own_block(0, ENTRIES), tl.program_id(1).to(tl.int64)
    live, head_width = k < edges, width // heads
    j, i = look_up(src, k, live), look_up(dst, k, live)
    products = tl.full([ENTRIES, COLUMNS], 0.0, tl.float32)
    for done in range(0, head_width, COLUMNS):
        within = done + tl.arange(0, COLUMNS)
        # Columns past this head's slice are moved off the row, where they load as zeros.
        c = tl.where(within < head_width, head * head_width, width) + within
        products += load_rows(h, j, live, c, width) * load_rows(grad, i, live, c, width)
    total = tl.sum(products, 1)
    if src_scale is not None:
        total *= tl.load(src_scale + j, live, other=0.0)
    if dst_scale is not None:
        total *= tl.load(dst_scale + i, live, other=0.0)
    tl.store(out + k * heads + head, total, live)


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, weight: Any, src_scale: Any, dst_scale: Any) -> Tensor:
        ctx.g = g
        ctx.save_for_backward(h if ctx.needs_input_grad[2] else None, weight, src_scale, dst_scale)
        return segment_sum(g.in_ptr, h, g.src, weight=weight, row_scale=src_scale, own_scale=dst_scale)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, grad = ctx.g, grad.contiguous()
        h, weight, src_scale, dst_scale = ctx.saved_tensors
        grad_h = grad_weight = None
        if ctx.needs_input_grad[1]:
            ptr, dst, edge = g.derived(reverse)
            grad_h = segment_sum(
                ptr, grad, dst, weight=weight, weight_rows=edge, row_scale=dst_scale, own_scale=src_scale
            )
        if ctx.needs_input_grad[2]:
            edges, heads = weight.shape
            grad_weight, inputs = (
                weight.new_empty(edges, heads),
                (g.src, g.dst, h, grad, src_scale, dst_scale),
            )
            _edge_products((blocks(edges, ENTRIES), heads), *inputs, grad_weight, edges, h.shape[1], heads)
        return None, grad_h, grad_weight, None, None


def propagate(
    g: Graph, h: Tensor, weight: Tensor | None, src_scale: Tensor | None, dst_scale: Tensor | None
) -> Tensor:
    if not all_float32(g.src, h, weight, src_scale, dst_scale):
        return reference.propagate(g, h, weight, src_scale, dst_scale)
    # The kernel treats scales as constants, so learned ones are applied around it.
    if src_scale is not None and src_scale.requires_grad:
        return propagate(g, h * src_scale[:, None], weight, None, dst_scale)
    if dst_scale is not None and dst_scale.requires_grad:
        return propagate(g, h, weight, src_scale, None) * dst_scale[:, None]
    return _Propagate.apply(g, h, weight, src_scale, dst_scale)


class _SumWithOwn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, own_weight: Tensor) -> Tensor:
        ctx.g = g
        ctx.save_for_backward(h if ctx.needs_input_grad[2] else None, own_weight)
        return segment_sum(g.in_ptr, h, g.src, plus=h, plus_weight=own_weight)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (h, own_weight), (ptr, dst, _), grad = ctx.saved_tensors, ctx.g.derived(reverse), grad.contiguous()
        grad_h = segment_sum(ptr, grad, dst, plus=grad, plus_weight=own_weight)
        return None, grad_h, None if h is None else (grad * h).sum()


def sum_with_own(g: Graph, h: Tensor, own_weight: Tensor | float) -> Tensor | None:
    """None where only the separate operations will do."""
    if not isinstance(own_weight, Tensor):
        own_weight = h.new_full((), own_weight)
    return _SumWithOwn.apply(g, h.contiguous(), own_weight) if all_float32(g.src, h, own_weight) else None
