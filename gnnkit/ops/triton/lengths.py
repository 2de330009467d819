"""Rows scaled to length 1 and rectified, in one kernel each way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnkit.ops import reference
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.triton.activations import activate, before_activation
from gnnkit.ops.triton.launch import blocks, kernel
from gnnkit.ops.triton.tiles import COLUMNS, ENTRIES, load_rows, own_block, store_rows

_LEAST = tl.constexpr(reference.LEAST_LENGTH)


@triton.jit
def _lengths(x: tl.tensor, i: tl.tensor, live: tl.tensor, width: tl.tensor) -> tl.tensor:
    """What each row is divided by, as a column, and whether that is the floor."""
    squares = tl.full([ENTRIES, COLUMNS], 0.0, tl.float32)
    for done in range(0, width, COLUMNS):
        tile = load_rows(x, i, live, done + tl.arange(0, COLUMNS), width)
        squares += tile * tile
    length = tl.sqrt_rn(tl.sum(squares, 1))[:, None]
    return tl.where(length < _LEAST, _LEAST, length), length < _LEAST


@kernel()
def _forward(x: tl.tensor, out: tl.tensor, rows: tl.tensor, width: tl.tensor, AFTER: tl.constexpr) -> None:
    i = own_block(0, ENTRIES)
    length, _floored = _lengths(x, i, i < rows, width)
    for done in range(0, width, COLUMNS):
        c = done + tl.arange(0, COLUMNS)
        store_rows(out, i, i < rows, c, width, activate(load_rows(x, i, i < rows, c, width) / length, AFTER))


@kernel()
def _backward(
    x: tl.tensor, grad: tl.tensor, out: tl.tensor, rows: tl.tensor, width: tl.tensor, AFTER: tl.constexpr
) -> None:
    i = own_block(0, ENTRIES)
    live = i < rows
    length, floored = _lengths(x, i, live, width)
    along = tl.full([ENTRIES, COLUMNS], 0.0, tl.float32)
    for done in range(0, width, COLUMNS):
        c = done + tl.arange(0, COLUMNS)
        unit = load_rows(x, i, live, c, width) / length
        along += unit * before_activation(load_rows(grad, i, live, c, width), unit, AFTER)
    pull = tl.where(floored, 0.0, tl.sum(along, 1)[:, None])
    for done in range(0, width, COLUMNS):
        c = done + tl.arange(0, COLUMNS)
        unit = load_rows(x, i, live, c, width) / length
        by_unit = before_activation(load_rows(grad, i, live, c, width), unit, AFTER)
        store_rows(out, i, live, c, width, (by_unit - unit * pull) / length)


class _UnitRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, relu: bool) -> Tensor:
        ctx.grid, ctx.after, out = (
            (blocks(len(x), ENTRIES),),
            "relu" if relu else "none",
            x.new_empty(x.shape),
        )
        ctx.save_for_backward(x)
        _forward(ctx.grid, x, out, *x.shape, ctx.after)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        grad_x = x.new_empty(x.shape)
        _backward(ctx.grid, x, grad, grad_x, *x.shape, ctx.after)
        return grad_x, None


def unit_rows(x: Tensor, relu: bool) -> Tensor:
    return _UnitRows.apply(x.contiguous(), relu)
