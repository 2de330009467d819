"""Sums over segments, and the transposed index that makes a sum by source one of them."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.triton.launch import blocks, kernel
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
    sum_live,
)


class Reversed(NamedTuple):
    """The edges out of node j are `edge[ptr[j]:ptr[j + 1]]`, and they lead to `dst[ptr[j]:ptr[j + 1]]`."""

    ptr: Tensor
    dst: Tensor
    edge: Tensor


def group_by(keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`ptr` and `order`, such that `order[ptr[j]:ptr[j + 1]]` are the places of key j, ascending."""
    # A radix sort takes half as many passes over int32.
    dtype = torch.int32 if count < 2**31 - 1 else torch.int64
    ordered, order = keys.to(dtype).sort(stable=True)
    return torch.searchsorted(ordered, torch.arange(count + 1, dtype=dtype, device=keys.device)), order


def reverse(g: Graph) -> Reversed:
    ptr, edge = group_by(g.src, g.num_nodes)
    return Reversed(ptr, g.dst.index_select(0, edge), edge)


@kernel()
def _weighted_sum(
    ptr: tl.tensor, rows: tl.tensor, values: tl.tensor, weight: tl.tensor, weight_rows: tl.tensor,
    row_scale: tl.tensor, own_scale: tl.tensor, plus: tl.tensor, plus_weight: tl.tensor, out: tl.tensor,
    width: tl.tensor, heads: tl.tensor,
) -> None:  # fmt: skip
    i, start, length = own_segment(ptr)
    c = own_block(1, COLUMNS)
    total = tl.full([COLUMNS], 0.0, tl.float32)
    if weight is not None:
        head = c // (width // heads)
    for done in range(0, length, ENTRIES):
        k, live = next_entries(start, done, length, ENTRIES)
        j = look_up(rows, k, live)
        tile = load_rows(values, j, live, c, width)
        if row_scale is not None:
            tile *= tl.load(row_scale + j, live, other=0.0)[:, None]
        if weight is not None:
            tile *= load_rows(weight, look_up(weight_rows, k, live), live, head, heads)
        total += sum_live(tile, live)
    if own_scale is not None:
        total *= tl.load(own_scale + i)
    if plus is not None:
        added = load_row(plus, i, c, width)
        if plus_weight is not None:
            added *= tl.load(plus_weight)
        total += added
    store_row(out, i, c, width, total)


def segment_sum(
    ptr: Tensor,
    values: Tensor,
    rows: Tensor | None = None,
    *,
    weight: Tensor | None = None,
    weight_rows: Tensor | None = None,
    row_scale: Tensor | None = None,
    own_scale: Tensor | None = None,
    plus: Tensor | None = None,
    plus_weight: Tensor | None = None,
) -> Tensor:
    """out_i = own_scale_i * sum over its entries k of weight[weight_rows[k]] * (row_scale * values)[rows[k]].

    An index that is None stands for k itself. Each column of `weight` weighs its own slice of a row.
    The matrix `plus` is added last, times the one number `plus_weight`.
    """
    count, width = len(ptr) - 1, values.shape[1]
    out, heads = values.new_empty(count, width), 1 if weight is None else weight.shape[1]
    factors = weight, None if weight is None else weight_rows, row_scale, own_scale, plus, plus_weight
    _weighted_sum((count, blocks(width, COLUMNS)), ptr, rows, values, *factors, out, width, heads)
    return out


def sum_by_source(g: Graph, on_edges: Tensor) -> Tensor:
    ptr, _, edge = g.derived(reverse)
    return segment_sum(ptr, on_edges, edge)
