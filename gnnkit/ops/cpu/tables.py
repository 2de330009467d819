"""Rows of a table. torch's backward makes a call for each of them."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.ops.cpu.launch import Array, serial, values_of
from gnnkit.ops.cpu.simd.lanes import LANES, at
from gnnkit.ops.cpu.simd.rows import add_to_row, aligned_zeros, row, summed_copies
from gnnkit.ops.derivatives import first_order


@serial
def _add_to_rows(rows: Array, grad: Array, table: Array) -> None:
    for k in range(len(rows)):
        for c in range(0, grad.shape[1], LANES):
            add_to_row(table, at(rows, k), c, row(grad, k, c))


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.shape = tuple(table.shape)
        ctx.save_for_backward(rows)
        return table.index_select(0, rows)  # which refuses a row that the table lacks

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        sums = aligned_zeros(*ctx.shape)
        _add_to_rows(values_of(ctx.saved_tensors[0]), values_of(grad.contiguous()), sums)
        return torch.from_numpy(summed_copies(sums, *ctx.shape)), None


def lookup(table: Tensor, rows: Tensor) -> Tensor:
    return _Lookup.apply(table, rows.contiguous())
