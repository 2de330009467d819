"""ReLU of the sum of an edge's two ends. Backward works the signs out again, from each end."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.activations import activate, before_activation
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.segments import reverse
from gnnkit.ops.triton.tiles import (
    COLUMNS,
    ENTRIES,
    load_row,
    load_rows,
    look_up,
    next_entries,
    own_block,
    own_segment,
    store_row,
    store_rows,
    sum_live,
)


@kernel()
def _forward(
    src: tl.tensor, dst: tl.tensor, at_src: tl.tensor, at_dst: tl.tensor, out: tl.tensor, edges: tl.tensor,
    width: tl.tensor,
) -> None:  # fmt: skip
    k, c = own_block(0, ENTRIES), own_block(1, COLUMNS)
    live = k < edges
    j, i = look_up(src, k, live), look_up(dst, k, live)
    summed = load_rows(at_src, j, live, c, width) + load_rows(at_dst, i, live, c, width)
    store_rows(out, k, live, c, width, activate(summed, "relu"))


@kernel()
def _backward_at_one_end(
    ptr: tl.tensor, far_end: tl.tensor, edge: tl.tensor, near: tl.tensor, far: tl.tensor, grad: tl.tensor,
    out: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    i, start, degree = own_segment(ptr)
    c = own_block(1, COLUMNS)
    own = load_row(near, i, c, width)
    total = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, degree, ENTRIES):
        place, live = next_entries(start, done, degree, ENTRIES)
        summed = own[None, :] + load_rows(far, look_up(far_end, place, live), live, c, width)
        by_hidden = load_rows(grad, look_up(edge, place, live), live, c, width)
        total += sum_live(before_activation(by_hidden, summed, "relu"), live)
    store_row(out, i, c, width, total)


class _JoinEnds(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, at_src: Tensor, at_dst: Tensor) -> Tensor:
        ctx.g, out = g, at_src.new_empty(g.num_edges, width := at_src.shape[1])
        ctx.save_for_backward(at_src, at_dst)
        grid = blocks(g.num_edges, ENTRIES), blocks(width, COLUMNS)
        _forward(grid, g.src, g.dst, at_src, at_dst, out, *out.shape)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        g, (at_src, at_dst), grad, width = ctx.g, ctx.saved_tensors, grad.contiguous(), grad.shape[1]
        grad_src, grad_dst = (grad.new_empty(at_src.shape) for _ in range(2))
        grid = g.num_nodes, blocks(width, COLUMNS)
        _backward_at_one_end(grid, *g.derived(reverse), at_src, at_dst, grad, grad_src, width)
        _backward_at_one_end(grid, g.in_ptr, g.src, None, at_dst, at_src, grad, grad_dst, width)
        return None, grad_src, grad_dst


def map_ends(
    g: Graph, at_src: Tensor, at_dst: Tensor, weight: Tensor, bias: Tensor, relu: bool
) -> Tensor | None:
    """None where only the separate operations will do."""
    if not all_float32(g.src, at_src, at_dst):
        return None
    return reference.linear(_JoinEnds.apply(g, at_src.contiguous(), at_dst.contiguous()), weight, bias, relu)
