"""The statistics of a masked batch norm. Blocks of rows are summed apart, then joined in a fixed order."""

import triton
import triton.language as tl
from torch import Tensor

from gnnkit.ops import reference
from gnnkit.ops.reference import NormState
from gnnkit.ops.triton.launch import blocks, kernel
from gnnkit.ops.triton.tiles import COLUMNS, load_rows, own_block, store_row, sum_live

ROWS = tl.constexpr(128)
WARPS = 8

_EPSILON = tl.constexpr(reference.EPSILON)
_MOMENTUM = tl.constexpr(reference.MOMENTUM)


@triton.jit
def real_rows(mask: tl.tensor, i: tl.tensor, rows: tl.tensor) -> tl.tensor:
    real = i < rows
    if mask is not None:
        real = tl.load(mask + i, real, other=0) != 0
    return real


@triton.jit
def scaled(tile: tl.tensor, row_scale: tl.tensor, i: tl.tensor, live: tl.tensor) -> tl.tensor:
    if row_scale is not None:
        tile *= tl.load(row_scale + i, live, other=0.0)[:, None]
    return tile


@triton.jit
def next_blocks(done: tl.tensor, parts: tl.tensor) -> tl.tensor:
    """Where the three rows of sums of each of the next blocks start, and which of those blocks exist."""
    block = (done + tl.arange(0, ROWS)).to(tl.int64)
    return 3 * block, block < parts


@kernel(WARPS)
def _block_moments(
    x: tl.tensor, mask: tl.tensor, row_scale: tl.tensor, moments: tl.tensor, rows: tl.tensor, width: tl.tensor
) -> None:
    i, c = own_block(0, ROWS), own_block(1, COLUMNS)
    real = real_rows(mask, i, rows)
    tile = scaled(load_rows(x, i, real, c, width), row_scale, i, real)
    count = sum_live(tl.full([ROWS, COLUMNS], 1.0, tl.float32), real)
    total = tl.sum(tile, 0)
    deviation = tile - tl.div_rn(total, tl.maximum(count, 1.0))[None, :]
    first = 3 * tl.program_id(0).to(tl.int64)
    store_row(moments, first, c, width, count)
    store_row(moments, first + 1, c, width, total)
    store_row(moments, first + 2, c, width, sum_live(deviation * deviation, real))


@kernel(WARPS)
def _join_moments(
    moments: tl.tensor, running_mean: tl.tensor, running_var: tl.tensor,
    means: tl.tensor, inverse_stds: tl.tensor, shares: tl.tensor, parts: tl.tensor, width: tl.tensor,
) -> None:  # fmt: skip
    c = own_block(0, COLUMNS)
    count = tl.full([COLUMNS], 0.0, tl.float32)
    total = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, parts, ROWS):
        first, live = next_blocks(done, parts)
        count += tl.sum(load_rows(moments, first, live, c, width), 0)
        total += tl.sum(load_rows(moments, first + 1, live, c, width), 0)
    mean = tl.div_rn(total, tl.maximum(count, 1.0))
    squares = tl.full([COLUMNS], 0.0, tl.float32)
    for done in range(0, parts, ROWS):
        first, live = next_blocks(done, parts)
        sizes = load_rows(moments, first, live, c, width)
        gap = tl.div_rn(load_rows(moments, first + 1, live, c, width), tl.maximum(sizes, 1.0)) - mean[None, :]
        squares += tl.sum(load_rows(moments, first + 2, live, c, width) + sizes * gap * gap, 0)

    inside, from_batch = c < width, count > 1
    old_mean, old_var = (
        tl.load(running_mean + c, inside, other=0.0),
        tl.load(running_var + c, inside, other=1.0),
    )
    variance = tl.where(from_batch, squares / tl.maximum(count, 1.0), old_var)
    tl.store(means + c, tl.where(from_batch, mean, old_mean), inside)
    tl.store(inverse_stds + c, 1 / tl.sqrt_rn(variance + _EPSILON), inside)
    tl.store(shares + c, tl.where(from_batch, 1 / tl.maximum(count, 1.0), 0.0), inside)
    # Every warp has a copy of the old values, and must have read them before one warp replaces them.
    tl.debug_barrier()
    unbiased = squares / tl.maximum(count - 1, 1.0)
    tl.store(running_mean + c, old_mean + _MOMENTUM * (mean - old_mean), inside & from_batch)
    tl.store(running_var + c, old_var + _MOMENTUM * (unbiased - old_var), inside & from_batch)


def column_statistics(
    x: Tensor, state: NormState, mask: Tensor | None, row_scale: Tensor | None
) -> tuple[Tensor, ...]:
    """Each column's mean, inverse deviation, and the share that one row has in them.

    In training, two or more real rows give the batch's own, and move the running ones. Otherwise they
    are the running ones, in which a row has no share.
    """
    rows, width = x.shape
    parts, column_blocks = blocks(rows, ROWS) if state.training else 0, blocks(width, COLUMNS)
    moments, found = x.new_empty(parts, 3, width), x.new_empty(3, width).unbind()
    _block_moments((parts, column_blocks), x, mask, row_scale, moments, rows, width)
    _join_moments((column_blocks,), moments, state.running_mean, state.running_var, *found, parts, width)
    return found
