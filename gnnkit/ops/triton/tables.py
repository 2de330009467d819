"""The gradient of a table whose rows many edges or nodes share."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.launch import blocks, kernel
from gnnkit.ops.triton.segments import group_by, segment_sum
from gnnkit.ops.triton.tiles import COLUMNS, load_rows, look_up, own_block, store_row

_CHUNK = tl.constexpr(128)


@kernel(warps=8)
def _chunk_sums(
    edge_rows: tl.tensor, on_edges: tl.tensor, out: tl.tensor, edges: tl.tensor, width: tl.tensor
) -> None:
    k, c, row = own_block(0, _CHUNK), own_block(1, COLUMNS), tl.program_id(2)
    chosen = (k < edges) & (look_up(edge_rows, k, k < edges) == row)
    place = tl.program_id(0).to(tl.int64) * tl.num_programs(2) + row
    store_row(out, place, c, width, tl.sum(load_rows(on_edges, k, chosen, c, width), 0))


def sum_by_row(on_edges: Tensor, edge_rows: Tensor, table_rows: int) -> Tensor:
    """For each row of the table, the sum over the edges that take it."""
    if table_rows > _CHUNK.value:
        ptr, order = group_by(edge_rows, table_rows)
        return segment_sum(ptr, on_edges, order)
    # A few rows would make a few very long segments and leave the GPU idle, so chunks are summed first.
    edges, width = on_edges.shape
    sums = on_edges.new_empty(blocks(edges, _CHUNK), table_rows, width)
    _chunk_sums((len(sums), blocks(width, COLUMNS), table_rows), edge_rows, on_edges, sums, edges, width)
    return sums.sum(0)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.table_rows = len(table)
        ctx.save_for_backward(rows)
        return table.index_select(0, rows)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return sum_by_row(grad, ctx.saved_tensors[0], ctx.table_rows), None


def lookup(table: Tensor, rows: Tensor) -> Tensor:
    return _Lookup.apply(table, rows)
