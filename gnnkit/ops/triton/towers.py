"""PNA's towers: two kernels around three batched products, with no array rearranged between them."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.derivatives import first_order
from gnnkit.ops.fusion.towers import Scalers, TowerWeights
from gnnkit.ops.triton.launch import all_float32, blocks, kernel
from gnnkit.ops.triton.reductions import FUSED, reduce_by_tower
from gnnkit.ops.triton.tiles import COLUMNS, ENTRIES, load_rows, own_block, store_rows, tower_places


@kernel()
def _forward(
    products: tl.tensor, own: tl.tensor, factors: tl.tensor, bias: tl.tensor, out: tl.tensor,
    rows: tl.tensor, width: tl.tensor, f: tl.tensor, scalers: tl.tensor,
) -> None:  # fmt: skip
    i, c = own_block(0, ENTRIES), own_block(1, COLUMNS)
    inside = (i < rows)[:, None] & (c < width)[None, :]
    total = tl.load(own + tower_places(i[:, None], c[None, :], rows, 1, f), inside, other=0.0)
    places = tower_places(i[:, None], c[None, :], rows, scalers, f)
    for s in range(scalers):
        factor = tl.load(factors + i * scalers + s, i < rows, other=0.0)
        total += factor[:, None] * tl.load(products + places, inside, other=0.0)
        places += f
    store_rows(out, i, i < rows, c, width, total + tl.load(bias + c, c < width, other=0.0)[None, :])


@kernel()
def _backward(
    grad: tl.tensor, factors: tl.tensor, grad_products: tl.tensor, grad_own: tl.tensor,
    rows: tl.tensor, width: tl.tensor, f: tl.tensor, scalers: tl.tensor,
) -> None:  # fmt: skip
    i, c = own_block(0, ENTRIES), own_block(1, COLUMNS)
    inside = (i < rows)[:, None] & (c < width)[None, :]
    by_out = load_rows(grad, i, i < rows, c, width)
    tl.store(grad_own + tower_places(i[:, None], c[None, :], rows, 1, f), by_out, inside)
    places = tower_places(i[:, None], c[None, :], rows, scalers, f)
    for s in range(scalers):
        factor = tl.load(factors + i * scalers + s, i < rows, other=0.0)
        tl.store(grad_products + places, factor[:, None] * by_out, inside)
        places += f


class _ScaleAndJoin(torch.autograd.Function):
    """[towers, nodes, scalers * f] and [towers, nodes, f] give [nodes, towers * f]."""

    @staticmethod
    def forward(ctx: Any, products: Tensor, own: Tensor, factors: Tensor, bias: Tensor) -> Tensor:
        towers, rows, f = own.shape
        ctx.shapes, ctx.sizes = (products.shape, own.shape), (rows, towers * f, f, factors.shape[1])
        ctx.grid, out = (blocks(rows, ENTRIES), blocks(towers * f, COLUMNS)), own.new_empty(rows, towers * f)
        ctx.save_for_backward(factors)
        _forward(ctx.grid, products, own, factors, bias, out, *ctx.sizes)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_products, grad_own = map(grad.new_empty, ctx.shapes)
        _backward(ctx.grid, grad, *ctx.saved_tensors, grad_products, grad_own, *ctx.sizes)
        return grad_products, grad_own, None, grad.sum(0)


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
    """None where only the separate operations will do."""
    towers, count, _, f, out = weights.aggregates.shape
    if not set(reductions) <= set(FUSED):
        return None
    slices, factors = x.unflatten(1, (towers, f)).transpose(0, 1), scalers(g.in_degree.to(x.dtype))
    at_dst = torch.bmm(slices, weights.dst)
    constant = factors.shape == (g.num_nodes, count) and not factors.requires_grad
    if not (constant and all_float32(g.src, at_src, at_dst, at_edge, factors, *weights)):
        return None
    found = reduce_by_tower(g, reductions, towers, at_src, at_dst, at_edge, edge_rows).flatten(2)
    side_by_side = weights.aggregates.permute(0, 2, 3, 1, 4).reshape(towers, found.shape[2], count * out)
    products, own = torch.bmm(found, side_by_side), torch.bmm(slices, weights.own)
    return _ScaleAndJoin.apply(products, own, factors, weights.bias)
