"""PNA's towers in one pass: a tile of nodes is aggregated and multiplied while it is in the cache.

Scalers depend on the degree alone, so nodes of one degree share one mixed weight, and the destination's
part of a message folds into that weight too. Tiles therefore hold nodes of one degree. Neither messages
nor aggregates are ever stored for the whole batch: backward works them out again.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, helper, packed, whole_graph_bounds
from gnnkit.ops.cpu.messages import FUSED, can_fuse, edge_grads, joined, spread_back, statistics
from gnnkit.ops.cpu.simd.blocks import BLOCK, add_outer, load_block, store_block, zero_block
from gnnkit.ops.cpu.simd.lanes import LANES, at, load, store
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.fusion.towers import Scalers, TowerWeights

_ROWS = 32
_WINDOW = 1024  # nodes that are sorted by degree together: few enough to stay in the second-level cache
_MOST_MIXED_WEIGHTS = 1 << 22

# A tile is laid out as [slot, vector of the tower, row, lane]. The slots are FUSED, then the node's own x.
_MEAN, _MAX, _MIN, _STD, _SUM, _OWN = range(6)
_PLANE = _ROWS * LANES


class Tiles(NamedTuple):
    """Runs of `order`: `spans[t]` is (start, stop, place of their degree in `degrees`)."""

    order: Array
    spans: Array
    degrees: Array
    bounds: Array  # of each thread's tiles, between which no edge runs


def _tiles(g: Graph, threads: int) -> Tiles:
    degree, parts = g.in_degree.numpy(), whole_graph_bounds(g)
    present = np.bincount(degree) > 0
    group = (present.cumsum() - 1)[degree]
    edges = np.union1d(parts, np.arange(0, g.num_nodes, _WINDOW))
    key = np.repeat(np.arange(len(edges) - 1), np.diff(edges)) * present.sum() + group
    order = np.argsort(key.astype(np.min_scalar_type(key.max())), kind="stable")
    counts = np.bincount(key)
    rank = np.arange(g.num_nodes) - np.repeat(counts.cumsum() - counts, counts)
    starts = np.flatnonzero(rank % _ROWS == 0)
    spans = np.stack([starts, np.append(starts[1:], g.num_nodes), group[order[starts]]], axis=1)
    return Tiles(order, spans, np.flatnonzero(present), np.searchsorted(starts, parts))


@helper
def _fill(
    tile: Array, nodes: Array, in_ptr: Array, src: Array, x: Array, at_src: Array, at_edge: Any,
    edge_rows: Any, first_column: int, f: int,
) -> None:  # fmt: skip
    slot = tile.shape[1] * _PLANE
    for c in range(0, f, LANES):
        column, count = first_column + c, f - c
        for r in range(len(nodes)):
            i, place = at(nodes, r), c * _ROWS + r * LANES
            first, last = at(in_ptr, i), at(in_ptr, i + 1)
            found = statistics(src, at_src, at_edge, edge_rows, first, last, column, count, x.shape[1])
            store(tile, _MEAN * slot + place, LANES, found[_MEAN])
            store(tile, _MAX * slot + place, LANES, found[_MAX])
            store(tile, _MIN * slot + place, LANES, found[_MIN])
            store(tile, _STD * slot + place, LANES, found[_STD])
            store(tile, _SUM * slot + place, LANES, found[_SUM])
            store(tile, _OWN * slot + place, LANES, load(x, i * x.shape[1] + column, count))


@helper
def _add_product(block: Any, tile: Array, place: int, depth: int, matrix: Array, c: int) -> Any:
    """block + (BLOCK rows of one slot, from `place`) @ matrix[:depth, c : c + LANES]."""
    for start in range(0, depth, LANES):
        for k in range(min(LANES, depth - start)):
            weights = load(matrix, (start + k) * matrix.shape[1] + c, LANES)
            block = add_outer(tile, place + start * _ROWS + k, LANES, weights, block)
    return block


@Kernel
def _forward(
    bounds: Array, order: Array, spans: Array, in_ptr: Array, src: Array, x: Array, at_src: Array,
    at_edge: Any, edge_rows: Any, slots: Array, weight: Array, bias: Array, tiles: Array, sums: Array,
    out: Array,
) -> None:  # fmt: skip
    towers = weight.shape[1]
    f, o = x.shape[1] // towers, out.shape[1] // towers
    for part in prange(len(bounds) - 1):
        tile, summed = tiles[part], sums[part]
        for span in range(bounds[part], bounds[part + 1]):
            nodes, group = order[spans[span, 0] : spans[span, 1]], spans[span, 2]
            for t in range(towers):
                _fill(tile, nodes, in_ptr, src, x, at_src, at_edge, edge_rows, t * f, f)
                for c in range(0, o, LANES):
                    for r in range(0, len(nodes), BLOCK):
                        block = zero_block()
                        for p in range(len(slots)):
                            place = at(slots, p) * tile.shape[1] * _PLANE + r * LANES
                            block = _add_product(block, tile, place, f, weight[group, t, p], c)
                        store_block(summed, r * LANES, LANES, block)
                    shift = load(bias, t * o + c, o - c)
                    for r in range(len(nodes)):
                        place = at(nodes, r) * out.shape[1] + t * o + c
                        store(out, place, o - c, load(summed, r * LANES, LANES) + shift)


@helper
def _add_weight_grad(tile: Array, place: int, by_out: Array, rows: int, f: int, out: Array) -> None:
    """out += (one slot of the tile)^T @ by_out."""
    for c in range(0, out.shape[1], LANES):
        for k in range(0, f, BLOCK):
            block = load_block(out, k * out.shape[1] + c, out.shape[1])
            column = place + k // LANES * _PLANE + k % LANES
            for r in range(rows):
                block = add_outer(
                    tile, column + r * LANES, 1, load(by_out, c * _ROWS + r * LANES, LANES), block
                )
            store_block(out, k * out.shape[1] + c, out.shape[1], block)


@helper
def _five(tile: Array, place: int) -> Any:
    slot = tile.shape[1] * _PLANE
    mean, high = load(tile, _MEAN * slot + place, LANES), load(tile, _MAX * slot + place, LANES)
    low, std = load(tile, _MIN * slot + place, LANES), load(tile, _STD * slot + place, LANES)
    return mean, high, low, std, load(tile, _SUM * slot + place, LANES)


@Kernel
def _backward(
    bounds: Array, order: Array, spans: Array, in_ptr: Array, src: Array, x: Array, at_src: Array,
    at_edge: Any, edge_rows: Any, slots: Array, transposed: Array, grad: Array, tiles: Array,
    by_tiles: Array, by_outs: Array, grad_weights: Array, grad_x: Array, grad_src: Array, grad_edges: Any,
    edge_stride: int,
) -> None:  # fmt: skip
    towers, width = transposed.shape[1], x.shape[1]
    f, o = width // towers, grad.shape[1] // towers
    for part in prange(len(bounds) - 1):
        tile, by_tile, by_out = tiles[part], by_tiles[part], by_outs[part]
        slot, own_edges = tile.shape[1] * _PLANE, np.int64(part) * edge_stride
        for span in range(bounds[part], bounds[part + 1]):
            nodes, group = order[spans[span, 0] : spans[span, 1]], spans[span, 2]
            for t in range(towers):
                _fill(tile, nodes, in_ptr, src, x, at_src, at_edge, edge_rows, t * f, f)
                for c in range(0, o, LANES):
                    for r in range(len(nodes)):
                        values = load(grad, at(nodes, r) * grad.shape[1] + t * o + c, o - c)
                        store(by_out, c * _ROWS + r * LANES, LANES, values)
                for p in range(len(slots)):
                    place = at(slots, p) * slot
                    _add_weight_grad(tile, place, by_out, len(nodes), f, grad_weights[part, group, t, p])
                    for c in range(0, f, LANES):
                        for r in range(0, len(nodes), BLOCK):
                            block = _add_product(
                                zero_block(), by_out, r * LANES, o, transposed[group, t, p], c
                            )
                            store_block(by_tile, place + c * _ROWS + r * LANES, LANES, block)
                for c in range(0, f, LANES):
                    column, count = t * f + c, f - c
                    for r in range(len(nodes)):
                        i, place = at(nodes, r), c * _ROWS + r * LANES
                        store(grad_x, i * width + column, count, load(by_tile, _OWN * slot + place, LANES))
                        spread_back(
                            src, at_src, at_edge, edge_rows, at(in_ptr, i), at(in_ptr, i + 1), column, count,
                            width, _five(tile, place), _five(by_tile, place), grad_src, grad_edges, own_edges,
                        )  # fmt: skip


class _Towers(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, g: Graph, tiles: Tiles, slots: Array, edge_rows: Any, x: Tensor, at_src: Tensor,
        at_edge: Any, weight: Tensor, bias: Tensor,
    ) -> Tensor:  # fmt: skip
        ctx.layout = tiles.bounds, tiles.order, tiles.spans, g.in_ptr, g.src
        ctx.slots, parts = slots, len(tiles.bounds) - 1
        ctx.save_for_backward(x, at_src, at_edge, edge_rows, weight)
        ctx.tile_shape = parts, _OWN + 1, weight.shape[3] // LANES, _PLANE
        scratch, out = (
            (x.new_zeros(ctx.tile_shape), x.new_zeros(parts, _PLANE)),
            x.new_empty(len(x), len(bias)),
        )
        _forward(*ctx.layout, x, at_src, at_edge, edge_rows, slots, weight, bias, *scratch, out)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, at_src, at_edge, edge_rows, weight), parts = ctx.saved_tensors, ctx.tile_shape[0]
        scratch = *x.new_zeros(2, *ctx.tile_shape), x.new_zeros(parts, weight.shape[4] * _ROWS)
        grad_weights, grad_x, grad_src = (
            x.new_zeros(parts, *weight.shape),
            torch.empty_like(x),
            torch.zeros_like(x),
        )
        grad_edges, edge_stride = edge_grads(at_edge, edge_rows, parts)
        inputs = x, at_src, at_edge, edge_rows, ctx.slots, weight.mT.contiguous(), grad.contiguous()
        _backward(*ctx.layout, *inputs, *scratch, grad_weights, grad_x, grad_src, grad_edges, edge_stride)
        grad_edge = None if grad_edges is None else joined(grad_edges)
        return None, None, None, None, grad_x, grad_src, grad_edge, joined(grad_weights), grad.sum(0)


def _mixed(weights: TowerWeights, scalers: Scalers, reductions: tuple[str, ...], degrees: Array) -> Tensor:
    """The weights of the aggregates and then of x, padded: [degrees, towers, reductions + 1, f, o]."""
    mixed = torch.tensordot(scalers(torch.from_numpy(degrees).float()), weights.aggregates, dims=([1], [1]))
    # How many times each reduction takes in the destination's term.
    times = {"std": 0 * degrees, "sum": degrees}
    shares = np.stack([times.get(name, degrees > 0) for name in reductions], axis=1, dtype=np.float32)
    through_messages = weights.dst @ (mixed * torch.from_numpy(shares)[:, None, :, None, None]).sum(2)
    both = torch.cat([mixed, (weights.own + through_messages).unsqueeze(2)], dim=2)
    return functional.pad(both, (0, -both.shape[4] % LANES, 0, -both.shape[3] % LANES))


def tower_update(
    g: Graph,
    x: Tensor,
    at_src: Tensor,
    reductions: tuple[str, ...],
    weights: TowerWeights,
    scalers: Scalers,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor | None:
    """None where the kernel does not apply, or would need too many mixed weights."""
    if not g.num_nodes or not can_fuse(reductions, (at_src, *weights), at_edge, edge_rows):
        return None
    tiles = g.derived(_tiles, torch.get_num_threads())
    if len(tiles.degrees) * weights.aggregates[:, 0].numel() > _MOST_MIXED_WEIGHTS:
        return None
    slots = np.array([*map(FUSED.index, reductions), _OWN])
    weight = _mixed(weights, scalers, reductions, tiles.degrees)
    tensors = map(packed, (edge_rows, x, at_src, at_edge, weight, weights.bias))
    return _Towers.apply(g, tiles, slots, *tensors)
