"""Two layers of a perceptron on the ends of every edge. The first one's output exists a block at a time."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import Array, Kernel, helper, values_of, whole_graph_bounds
from gnnkit.ops.cpu.product_loops import add_rows
from gnnkit.ops.cpu.simd.lanes import LANES, at, where
from gnnkit.ops.cpu.simd.rows import add_to_row, aligned_rows, aligned_zeros, row, set_row, summed_copies
from gnnkit.ops.cpu.simd.tiles import BLOCK_ROWS, NO_FLOOR, add_transposed, every_row, multiply, rows_from
from gnnkit.ops.derivatives import first_order


@helper
def _hidden(
    src: Array, dst: Array, at_src: Array, at_dst: Array, k: int, rows: int, held: Array, first: int
) -> None:
    for r in range(rows):
        j, i = at(src, k + r), at(dst, k + r)
        for c in range(0, at_src.shape[1], LANES):
            summed = row(at_src, j, c) + row(at_dst, i, c)
            set_row(held, first + r, c, where(summed < 0, 0, summed))


@Kernel
def _forward(
    bounds: Array, src: Array, dst: Array, at_src: Array, at_dst: Array, transposed: Array, bias: Array,
    floor: float, held: Array, out: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        own = np.int64(part) * BLOCK_ROWS
        for k in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            rows, after = min(BLOCK_ROWS, bounds[part + 1] - k), rows_from(out, k + BLOCK_ROWS)
            _hidden(src, dst, at_src, at_dst, k, rows, held, own)
            factors, sizes = (
                (rows_from(held, own), rows_from(transposed, 0)),
                (rows, at_src.shape[1], out.shape[1]),
            )
            multiply(*factors, every_row(bias), rows_from(out, k), sizes, floor, (after, after))


@Kernel
def _backward(
    bounds: Array, src: Array, dst: Array, at_src: Array, at_dst: Array, weight: Array, relu: bool,
    out: Array, grad: Array, zeros: Array, kept: Array, held: Array, by_held: Array, grad_src: Array,
    grad_dst: Array, grad_weight: Array, grad_bias: Array,
) -> None:  # fmt: skip
    d_in, d_out = at_src.shape[1], grad.shape[1]
    for part in prange(len(bounds) - 1):
        own, own_weight = np.int64(part) * BLOCK_ROWS, rows_from(grad_weight, np.int64(part) * d_out)
        for k in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            rows, by_out, first = min(BLOCK_ROWS, bounds[part + 1] - k), grad, np.int64(k)
            if relu:
                by_out, first = kept, own
                for r in range(rows):
                    for c in range(0, d_out, LANES):
                        set_row(kept, own + r, c, where(row(out, k + r, c) > 0, row(grad, k + r, c), 0))
            _hidden(src, dst, at_src, at_dst, k, rows, held, own)
            block, ahead = (
                rows_from(by_out, first),
                (rows_from(grad, k + BLOCK_ROWS), rows_from(out, k + BLOCK_ROWS)),
            )
            add_transposed(block, rows_from(held, own), own_weight, (d_out, rows, d_in), ahead)
            add_rows(by_out, first, rows, grad_bias, part)
            sizes = rows, d_out, d_in
            multiply(
                block, rows_from(weight, 0), every_row(zeros), rows_from(by_held, own), sizes, NO_FLOOR, ahead
            )
            for r in range(rows):
                for c in range(0, d_in, LANES):
                    by_sum = where(row(held, own + r, c) > 0, row(by_held, own + r, c), 0)
                    add_to_row(grad_src, at(src, k + r), c, by_sum)
                    add_to_row(grad_dst, at(dst, k + r), c, by_sum)


class _MapEnds(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, g: Graph, at_src: Tensor, at_dst: Tensor, weight: Tensor, bias: Tensor, relu: bool
    ) -> Tensor:
        bounds, out = g.in_ptr.numpy()[whole_graph_bounds(g)], new_matrix(g.num_edges, len(weight))
        held = aligned_zeros((len(bounds) - 1) * BLOCK_ROWS, at_src.shape[1])
        second = aligned_rows(values_of(weight).T), bias, np.float32(0) if relu else NO_FLOOR
        _forward(bounds, g.src, g.dst, at_src, at_dst, *second, held, out)
        ctx.kept = g, bounds
        ctx.save_for_backward(at_src, at_dst, weight, out if relu else None)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (g, bounds), (at_src, at_dst, weight, out), grad = ctx.kept, ctx.saved_tensors, grad.contiguous()
        parts, (d_out, d_in) = len(bounds) - 1, weight.shape
        # Rows of whole vectors, so that adding to one does not wait for the store to its neighbour.
        grads = [
            aligned_zeros(*shape)
            for shape in (at_src.shape, at_dst.shape, (parts * d_out, d_in), (parts, d_out))
        ]
        blocks = [aligned_zeros(parts * BLOCK_ROWS, width) for width in (d_out, d_in, d_in)]
        second = aligned_rows(values_of(weight)), out is not None, grad if out is None else out
        _backward(
            bounds, g.src, g.dst, at_src, at_dst, *second, grad, np.zeros(d_in, np.float32), *blocks, *grads
        )
        by_src, by_dst = (torch.from_numpy(each[:, :d_in]) for each in grads[:2])
        by_weight, by_bias = summed_copies(grads[2], d_out, d_in), summed_copies(grads[3], 1, d_out)[0]
        return None, by_src, by_dst, torch.from_numpy(by_weight), torch.from_numpy(by_bias), None


def map_ends(g: Graph, at_src: Tensor, at_dst: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    return _MapEnds.apply(g, at_src.contiguous(), at_dst.contiguous(), weight, bias.contiguous(), relu)
