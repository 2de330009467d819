"""A GCN block as one step of autograd. The norm's sums and gradient are taken beside the product."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu import norm, products
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import even_bounds, packed, values_of
from gnnkit.ops.cpu.simd.columns import SLOPES, batch_rows, describe_columns, parameter_grads
from gnnkit.ops.cpu.simd.tiles import NO_FLOOR
from gnnkit.ops.cpu.sums import sum_along, sum_back
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.reference import TailArguments


class _Convolve(torch.autograd.Function):
    """The norm's gain and shift and the residual are in `tail` too: autograd sees only bare arguments."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, residual: Any,
        g: Graph, scales: tuple[Any, Any], tail: TailArguments,
    ) -> Tensor:  # fmt: skip
        ctx.g, ctx.scales, ctx.h_is_residual = g, scales, residual is h
        ctx.rows, row_scale = batch_rows(tail.state, g.num_nodes), packed(tail.row_scale)
        x = sum_along(g, h, None, *scales)
        z, sums = products.multiply_rows(x, weight, bias, NO_FLOOR, ctx.rows > 0, row_scale)
        ctx.tail = row_scale, describe_columns(tail.state, sums, ctx.rows), SLOPES[tail.activation]
        out = new_matrix(*z.shape)
        norm.apply_tail(even_bounds(g.num_nodes), z, *ctx.tail, packed(residual), out)
        ctx.save_for_backward(x, weight, z)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, z), by_out = ctx.saved_tensors, values_of(grad.contiguous())
        by_norm = parameter_grads(ctx.tail[1], norm.summed_grads(z, ctx.tail, by_out), ctx.rows)
        grad_h, *by_map = products.gradients(ctx, x, weight, by_out, z, ctx.tail)
        if grad_h is not None:
            src_scale, dst_scale = ctx.scales
            grad_h = sum_back(
                ctx.g, grad_h, None, src_scale, dst_scale, plus=by_out if ctx.h_is_residual else None
            )
        by_residual = grad if ctx.needs_input_grad[5] and not ctx.h_is_residual else None
        return grad_h, *by_map, *by_norm, by_residual, None, None, None


def convolve(
    g: Graph,
    h: Tensor,
    src_scale: Tensor,
    dst_scale: Tensor,
    weight: Tensor,
    bias: Tensor,
    tail: TailArguments,
) -> Tensor | None:
    """None where only the separate operations will do."""
    scales = src_scale, dst_scale
    plain = all(s.shape == h.shape[:1] and s.dtype == h.dtype and not s.requires_grad for s in scales)
    if tail.state is None or not (plain and norm.can_fuse(tail) and products.suits(h, weight, bias)):
        return None
    arrays = values_of(src_scale.contiguous()), values_of(dst_scale.contiguous())
    return _Convolve.apply(h.contiguous(), weight, bias, *tail.state[:2], tail.residual, g, arrays, tail)
