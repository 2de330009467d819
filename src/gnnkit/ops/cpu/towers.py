"""Narrow block-diagonal products, for which a BLAS wastes most of its work.

Scalers depend on the degree alone, so nodes of one degree share one mixed weight: with PNA's three
scalers that is a third of the multiplications.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.cpu.lanes import LANES, at, fma, load, splat, store
from gnnkit.ops.cpu.launch import Array, Kernel, even_bounds

_WIDEST_TOWER = 3 * LANES
_MOST_MIXED_WEIGHTS = 1 << 21
_TILE_ROWS = 24  # few enough for a tile's rows to stay in the first-level cache


class Tiles(NamedTuple):
    """Runs of `order` that share a degree: `spans[t]` is (start, stop, place of the degree in `degrees`)."""

    order: Array
    spans: Array
    degrees: Array


def _tiles(g: Graph, by_degree: bool) -> Tiles:
    degree = g.in_degree.numpy() if by_degree else np.zeros(g.num_nodes, np.int64)
    order = np.argsort(degree.astype(np.min_scalar_type(degree.max())), kind="stable")
    counts = np.bincount(degree)
    degrees = np.flatnonzero(counts)
    ends = counts[degrees].cumsum()
    starts = np.concatenate([np.arange(a, b, _TILE_ROWS) for a, b in zip([0, *ends], ends, strict=False)])
    spans = np.stack(
        [starts, np.append(starts[1:], ends[-1]), np.searchsorted(ends, starts, "right")], axis=1
    )
    return Tiles(order, spans, degrees)


@Kernel
def _products(bounds: Array, order: Array, spans: Array, x: Array, weight: Array, out: Array) -> None:
    """out[i, b, t] = sum over a of x[i, a, t] @ weight[degree, t, b, a], four rows at a time."""
    _, towers, out_parts, in_parts, f, o = weight.shape
    x_row, out_row = in_parts * towers * f, out_parts * towers * o
    for part in prange(len(bounds) - 1):
        for tile in range(bounds[part], bounds[part + 1]):
            start, last, group = spans[tile, 0], spans[tile, 1] - 1, spans[tile, 2]
            for block in range(towers * out_parts):
                t, b = block // out_parts, block % out_parts
                for n in range(start, last + 1, 4):
                    # A short tile repeats its last row, which only writes the same values again.
                    i0, i1 = at(order, n), at(order, min(n + 1, last))
                    i2, i3 = at(order, min(n + 2, last)), at(order, min(n + 3, last))
                    for c in range(0, o, LANES):
                        sum0 = sum1 = sum2 = sum3 = splat(0)
                        w_at = (group * towers * out_parts + block) * in_parts * f * o + c
                        for a in range(in_parts):
                            for k in range((a * towers + t) * f, (a * towers + t + 1) * f):
                                w = load(weight, w_at, o - c)
                                w_at += o
                                sum0 = fma(at(x, i0 * x_row + k), w, sum0)
                                sum1 = fma(at(x, i1 * x_row + k), w, sum1)
                                sum2 = fma(at(x, i2 * x_row + k), w, sum2)
                                sum3 = fma(at(x, i3 * x_row + k), w, sum3)
                        column = (b * towers + t) * o + c
                        store(out, i0 * out_row + column, o - c, sum0)
                        store(out, i1 * out_row + column, o - c, sum1)
                        store(out, i2 * out_row + column, o - c, sum2)
                        store(out, i3 * out_row + column, o - c, sum3)


@Kernel
def _weight_grads(bounds: Array, order: Array, spans: Array, x: Array, grad: Array, out: Array) -> None:
    """out[part, degree, t, a] += x[i, a, t]^T grad[i, t], four of its rows at a time."""
    _, groups, towers, parts, f, o = out.shape
    x_row, grad_row = parts * towers * f, towers * o
    for part in prange(len(bounds) - 1):
        for tile in range(bounds[part], bounds[part + 1]):
            start, stop, group = spans[tile, 0], spans[tile, 1], np.int64(part) * groups + spans[tile, 2]
            for block in range(towers * parts):
                t, a = block // parts, block % parts
                for c in range(0, o, LANES):
                    out_at = (group * towers * parts + block) * f * o + c
                    for k0 in range(0, f, 4):
                        k1, k2, k3 = min(k0 + 1, f - 1), min(k0 + 2, f - 1), min(k0 + 3, f - 1)
                        sum0, sum1 = load(out, out_at + k0 * o, o - c), load(out, out_at + k1 * o, o - c)
                        sum2, sum3 = load(out, out_at + k2 * o, o - c), load(out, out_at + k3 * o, o - c)
                        for n in range(start, stop):
                            i = at(order, n)
                            by_out = load(grad, i * grad_row + t * o + c, o - c)
                            x_at = i * x_row + (a * towers + t) * f
                            sum0 = fma(at(x, x_at + k0), by_out, sum0)
                            sum1 = fma(at(x, x_at + k1), by_out, sum1)
                            sum2 = fma(at(x, x_at + k2), by_out, sum2)
                            sum3 = fma(at(x, x_at + k3), by_out, sum3)
                        store(out, out_at + k0 * o, o - c, sum0)
                        store(out, out_at + k1 * o, o - c, sum1)
                        store(out, out_at + k2 * o, o - c, sum2)
                        store(out, out_at + k3 * o, o - c, sum3)


class _TowerProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tiles: Tiles, x: Tensor, weight: Tensor) -> Tensor:
        ctx.tiles = tiles
        ctx.save_for_backward(x, weight)
        out = x.new_empty(len(x), 1, weight.shape[1] * weight.shape[-1])
        _products(even_bounds(len(tiles.spans)), tiles.order, tiles.spans, x, weight.unsqueeze(2), out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        order, spans, _ = ctx.tiles
        bounds, grad = even_bounds(len(spans)), grad.contiguous()
        grad_x, grad_weights = torch.empty_like(x), x.new_zeros(len(bounds) - 1, *weight.shape)
        _products(bounds, order, spans, grad, weight.mT.unsqueeze(3).contiguous(), grad_x)
        _weight_grads(bounds, order, spans, x, grad, grad_weights)
        return None, grad_x, grad_weights.sum(0)


def tower_linear(g: Graph, x: Tensor, weight: Tensor, scalers: Callable[[Tensor], Tensor] | None) -> Tensor:
    if weight.shape[-1] > _WIDEST_TOWER or not g.num_nodes or weight.dtype != x.dtype:
        return reference.tower_linear(g, x, weight, scalers)
    tiles = g.derived(_tiles, scalers is not None)
    if len(tiles.degrees) * weight[:, 0].numel() > _MOST_MIXED_WEIGHTS:
        return reference.tower_linear(g, x, weight, scalers)
    mixed = weight.transpose(0, 1)
    if scalers is not None:
        mixed = torch.tensordot(scalers(torch.from_numpy(tiles.degrees).float()), mixed, dims=1)
    return _TowerProducts.apply(tiles, x.contiguous(), mixed.contiguous()).squeeze(1)
