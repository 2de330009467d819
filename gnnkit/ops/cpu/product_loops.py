"""The kernels of `products`."""

from typing import Any

import numpy as np
from numba import prange

from gnnkit.ops.cpu.launch import Array, Kernel, helper
from gnnkit.ops.cpu.simd.columns import SHORT_BLOCK, add_moments, input_grad
from gnnkit.ops.cpu.simd.lanes import LANES, splat
from gnnkit.ops.cpu.simd.rows import add_to_row, row, set_row
from gnnkit.ops.cpu.simd.tiles import BLOCK_ROWS, NO_FLOOR, add_transposed, every_row, multiply, rows_from


@Kernel
def forward(
    bounds: Array, x: Array, transposed: Array, bias: Array, floor: float, out: Array, measure: bool,
    row_scale: Any, block: Array, sums: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            stop = min(i + BLOCK_ROWS, bounds[part + 1])
            sizes, ahead = (stop - i, x.shape[1], out.shape[1]), (rows_from(x, stop), rows_from(out, stop))
            start = every_row(bias) if len(bias) == 1 else rows_from(bias, i)
            multiply(rows_from(x, i), rows_from(transposed, 0), start, rows_from(out, i), sizes, floor, ahead)
            for first in range(i, stop if measure else i, SHORT_BLOCK):
                add_moments(out, row_scale, first, min(first + SHORT_BLOCK, stop), block, sums, part)


@helper
def add_rows(values: Array, first: int, rows: int, totals: Array, part: int) -> None:
    for c in range(0, values.shape[1], LANES):
        summed = other = splat(0)
        for i in range(first, first + rows):
            summed, other = other, summed + row(values, i, c)
        add_to_row(totals, part, c, summed + other)


@Kernel
def backward(
    bounds: Array, x: Array, weight: Array, zeros: Array, grad: Array, has_tail: bool, z: Array,
    row_scale: Any, columns: Array, slope: Any, held: Array, grad_x: Array, grad_weight: Array,
    grad_bias: Array,
) -> None:  # fmt: skip
    d_in, d_out = x.shape[1], grad.shape[1]
    for part in prange(len(bounds) - 1):
        own_weight = rows_from(grad_weight, np.int64(part) * d_out)
        for i in range(bounds[part], bounds[part + 1], BLOCK_ROWS):
            rows, by_z, first = min(BLOCK_ROWS, bounds[part + 1] - i), grad, np.int64(i)
            if has_tail:
                by_z, first = held, np.int64(part) * BLOCK_ROWS
                for r in range(rows):
                    for c in range(0, d_out, LANES):
                        set_row(held, first + r, c, input_grad(z, row_scale, columns, slope, grad, i + r, c))
            block, ahead = rows_from(by_z, first), (rows_from(z, i + rows), rows_from(grad, i + rows))
            add_transposed(block, rows_from(x, i), own_weight, (d_out, rows, d_in), ahead)
            if len(grad_x):
                ahead = rows_from(grad_x, i + rows), rows_from(x, i + rows)
                factors, sizes = (block, rows_from(weight, 0)), (rows, d_out, d_in)
                multiply(*factors, every_row(zeros), rows_from(grad_x, i), sizes, NO_FLOOR, ahead)
            add_rows(by_z, first, rows, grad_bias, part)
