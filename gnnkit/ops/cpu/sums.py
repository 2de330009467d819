"""Weighted sums over neighbourhoods and over graphs. Backward is the same sum over the reversed edges."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.cpu.launch import Array, Kernel, balanced_bounds, helper, node_bounds, packed, serial
from gnnkit.ops.cpu.simd.lanes import LANES, at, fma, load, splat, store, total
from gnnkit.ops.cpu.simd.rows import fetch_row, set_row
from gnnkit.ops.derivatives import first_order

_AHEAD = 64


class Reversed(NamedTuple):
    """The edges out of node j lead to `dst[ptr[j]:ptr[j + 1]]`, and `edge` holds their numbers likewise."""

    ptr: Array
    dst: Array
    edge: Array | None


@serial
def _sort_by_source(in_ptr: Array, src: Array, ptr: Array, dst: Array, edge: Any) -> None:
    # ptr[j + 1] is the next free place of node j, and so ends as the start of node j + 1.
    for k in range(len(src)):
        ptr[np.uint64(at(src, k) + 2)] += 1
    for j in range(1, len(ptr)):
        ptr[j] += ptr[j - 1]
    for i in range(len(in_ptr) - 1):
        for k in range(in_ptr[i], in_ptr[i + 1]):
            counter = np.uint64(at(src, k) + 1)  # unsigned, which spares the test for a negative index
            place = np.uint64(ptr[counter])
            ptr[counter] += 1
            dst[place] = i
            if edge is not None:
                edge[place] = k


def reverse(g: Graph, numbered: bool) -> Reversed:
    ptr, dst = np.zeros(g.num_nodes + 2, np.int64), np.empty(g.num_edges, np.int64)
    edge = np.empty_like(dst) if numbered else None
    _sort_by_source(g.in_ptr.numpy(), g.src.numpy(), ptr, dst, edge)
    return Reversed(ptr[:-1], dst, edge)


@helper
def _factor(weight: Any, edge: Any, scale: Any, k: int, j: int, head: int) -> np.float32:
    factor = np.float32(1)
    if scale is not None:
        factor = at(scale, j)
    if weight is not None:
        row = k
        if edge is not None:
            row = at(edge, k)
        factor *= at(weight, row * weight.shape[1] + head)
    return factor


@helper
def _finish(out: Array, plus: Any, offset: int, count: int, summed: Any) -> None:
    store(out, offset, count, summed if plus is None else summed + load(plus, offset, count))


@Kernel
def _weighted_sum(
    bounds: Array,
    ptr: Array,
    other: Array,
    edge: Any,
    h: Array,
    heads: int,
    weight: Any,
    other_scale: Any,
    own_scale: Any,
    own_weight: Any,
    plus: Any,
    out: Array,
) -> None:
    width = h.shape[1]
    head_width = width // heads
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            own = _factor(None, None, own_scale, 0, i, 0)
            for c in range(0, width, LANES):
                fetch_row(h, i + _AHEAD, c)
                fetch_row(plus, i + _AHEAD, c)
                fetch_row(out, i + _AHEAD, c)
            for head in range(heads):
                end = (head + 1) * head_width
                # Three vectors at a time, so that no addition waits for the one before it.
                for c in range(end - head_width, end, 3 * LANES):
                    left = end - c
                    first = second = third = splat(0)
                    if own_weight is not None:
                        row = i * width + c
                        first = own_weight * load(h, row, left)
                        second = own_weight * load(h, row + LANES, left - LANES)
                        third = own_weight * load(h, row + 2 * LANES, left - 2 * LANES)
                    for k in range(at(ptr, i), at(ptr, i + 1)):
                        j = at(other, k)
                        factor = _factor(weight, edge, other_scale, k, j, head)
                        row = j * width + c
                        first = fma(factor, load(h, row, left), first)
                        if left > LANES:
                            second = fma(factor, load(h, row + LANES, left - LANES), second)
                            third = fma(factor, load(h, row + 2 * LANES, left - 2 * LANES), third)
                    row = i * width + c
                    _finish(out, plus, row, left, first * own)
                    if left > LANES:
                        _finish(out, plus, row + LANES, left - LANES, second * own)
                    if left > 2 * LANES:
                        _finish(out, plus, row + 2 * LANES, left - 2 * LANES, third * own)


def sum_along(
    g: Graph, h: Tensor, weight: Any, src_scale: Any, dst_scale: Any, own_weight: Any = None
) -> Tensor:
    out, heads = torch.empty_like(h), 1 if weight is None else weight.shape[1]
    factors = weight, src_scale, dst_scale, own_weight
    _weighted_sum(node_bounds(g), g.in_ptr, g.src, None, h, heads, *factors, None, out)
    return out


def sum_back(
    g: Graph,
    grad: Tensor,
    weight: Any,
    src_scale: Any,
    dst_scale: Any,
    own_weight: Any = None,
    plus: Any = None,
) -> Tensor:
    """The gradient of `sum_along` for h, with `plus` added."""
    out, heads = torch.empty_like(grad), 1 if weight is None else weight.shape[1]
    edges, factors = g.derived(reverse, weight is not None), (weight, dst_scale, src_scale, own_weight)
    _weighted_sum(balanced_bounds(edges.ptr), *edges, grad, heads, *factors, plus, out)
    return out


@Kernel
def _edge_products(
    bounds: Array,
    in_ptr: Array,
    src: Array,
    h: Array,
    grad: Array,
    src_scale: Any,
    dst_scale: Any,
    out: Array,
) -> None:
    width, heads = h.shape[1], out.shape[1]
    head_width = width // heads
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            own = _factor(None, None, dst_scale, 0, i, 0)
            for k in range(at(in_ptr, i), at(in_ptr, i + 1)):
                j = at(src, k)
                for head in range(heads):
                    end, product = (head + 1) * head_width, splat(0)
                    for c in range(end - head_width, end, LANES):
                        product = fma(
                            load(h, j * width + c, end - c), load(grad, i * width + c, end - c), product
                        )
                    out[k, head] = total(product) * own * _factor(None, None, src_scale, 0, j, 0)


class _Propagate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, weight: Any, src_scale: Any, dst_scale: Any) -> Tensor:
        ctx.g = g
        ctx.save_for_backward(h if ctx.needs_input_grad[2] else None, weight, src_scale, dst_scale)
        return sum_along(g, h, weight, src_scale, dst_scale)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, grad = ctx.g, grad.contiguous()
        h, weight, src_scale, dst_scale = ctx.saved_tensors
        grad_h = grad_weight = None
        if ctx.needs_input_grad[1]:
            grad_h = sum_back(g, grad, weight, src_scale, dst_scale)
        if ctx.needs_input_grad[2]:
            grad_weight = torch.empty_like(weight)
            _edge_products(node_bounds(g), g.in_ptr, g.src, h, grad, src_scale, dst_scale, grad_weight)
        return None, grad_h, grad_weight, None, None


def propagate(
    g: Graph, h: Tensor, weight: Tensor | None, src_scale: Tensor | None, dst_scale: Tensor | None
) -> Tensor:
    # The kernel treats scales as constants, so learned ones are applied around it.
    if src_scale is not None and src_scale.requires_grad:
        return propagate(g, h * src_scale[:, None], weight, None, dst_scale)
    if dst_scale is not None and dst_scale.requires_grad:
        return propagate(g, h, weight, src_scale, None) * dst_scale[:, None]
    return _Propagate.apply(g, h.contiguous(), packed(weight), packed(src_scale), packed(dst_scale))


class _SumWithOwn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, own_weight: Tensor | float) -> Tensor:
        ctx.g, ctx.own_weight = g, np.float32(float(own_weight))
        ctx.save_for_backward(h if ctx.needs_input_grad[2] else None)
        return sum_along(g, h, None, None, None, ctx.own_weight)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (h,), grad = ctx.saved_tensors, grad.contiguous()
        grad_h = sum_back(ctx.g, grad, None, None, None, ctx.own_weight)
        return None, grad_h, None if h is None else torch.dot(grad.flatten(), h.flatten())


def sum_with_own(g: Graph, h: Tensor, own_weight: Tensor | float) -> Tensor:
    return _SumWithOwn.apply(g, h.contiguous(), own_weight)


@Kernel
def _repeat_rows(bounds: Array, ptr: Array, values: Array, out: Array) -> None:
    for part in prange(len(bounds) - 1):
        for k in range(bounds[part], bounds[part + 1]):
            for i in range(ptr[k], ptr[k + 1]):
                for c in range(0, out.shape[1], LANES):
                    fetch_row(out, i + _AHEAD, c)
                    set_row(out, i, c, load(values, k * out.shape[1] + c, out.shape[1] - c))


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor) -> Tensor:
        ctx.g = g
        ptr, out = g.node_ptr.numpy(), h.new_empty(g.num_graphs, h.shape[1])
        _weighted_sum(balanced_bounds(ptr), ptr, np.arange(g.num_nodes), None, h, 1, *[None] * 5, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        ptr, grad_h = ctx.g.node_ptr.numpy(), grad.new_empty(ctx.g.num_nodes, grad.shape[1])
        _repeat_rows(balanced_bounds(ptr), ptr, grad.contiguous(), grad_h)
        return None, grad_h


def pool(g: Graph, h: Tensor, reduce: str) -> Tensor:
    if reduce == "max" or h.dim() != 2:
        return reference.pool(g, h, reduce)
    summed = _Pool.apply(g, h.contiguous())
    return summed if reduce == "sum" else summed / g.node_counts.clamp(min=1)[:, None]
