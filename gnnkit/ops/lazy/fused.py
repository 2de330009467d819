"""Generated kernels as operations that autograd knows. Backward works the edges' values out again."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.ops.cpu import products
from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import values_of
from gnnkit.ops.cpu.simd.columns import SLOPES, describe_columns
from gnnkit.ops.cpu.simd.tiles import NO_FLOOR
from gnnkit.ops.lazy import plain
from gnnkit.ops.lazy.expressions import Program
from gnnkit.ops.lazy.kernels import launch
from gnnkit.ops.lazy.kernels.loops import Ending

_STORE, _SUM = Ending("store"), Ending("sum")


def _stored(program: Program, tensors: Any) -> Tensor:
    out = new_matrix(program.edges, program.steps[-1].width)
    launch.forward(program, _STORE, tensors, out)
    return out


class Store(torch.autograd.Function):
    """A row for each edge."""

    @staticmethod
    def forward(ctx: Any, program: Program, *tensors: Tensor) -> Tensor:
        ctx.program = program
        ctx.save_for_backward(*tensors)
        return _stored(program, tensors)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, *plain.gradients(ctx.program, ctx.saved_tensors, gradient)
        return None, *launch.backward(ctx.program, _STORE, ctx.saved_tensors, gradient)


class Sum(torch.autograd.Function):
    """Adds each edge's row to the row of `out` that the key names."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, program: Program, *tensors: Tensor) -> Tensor:
        launch.forward(program, _SUM, tensors, out)
        ctx.mark_dirty(out)
        # The gradient of rows that are only added up needs none of their values.
        ctx.program, ctx.is_bare = program, program.steps[-1].op == "edge"
        if not ctx.is_bare:
            ctx.save_for_backward(*tensors)
        ctx.shape = tensors[0].shape
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        program, found = ctx.program, list[Tensor | None]()
        if not program.steps[-1].is_learned:
            found = [None] * len(program.leaves)
        elif ctx.is_bare:
            found = [program.key.take(gradient).reshape(ctx.shape)]
        elif torch.is_grad_enabled():
            found = plain.gradients(program, ctx.saved_tensors, program.key.take(gradient))
        else:
            found = launch.backward(program, _SUM, ctx.saved_tensors, gradient)
        return gradient if ctx.needs_input_grad[0] else None, None, *found


class Extreme(torch.autograd.Function):
    """The same for `amax` and `amin`. `out` takes no gradient."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, program: Program, ending: Ending, *tensors: Tensor) -> Tensor:
        # Rows without edges are never written, and second derivatives divide by them too.
        ties = torch.ones_like(out) if ending.counts_ties else None
        launch.forward(program, ending, tensors, out, ties)
        ctx.mark_dirty(out)
        ctx.program, ctx.ending = program, ending
        ctx.save_for_backward(out, ties, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        program, (out, ties, *tensors) = ctx.program, ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, None, None, *launch.backward(program, ctx.ending, tensors, gradient, out, ties)
        # torch may round otherwise than the kernel did, so the kernel says which edges won.
        shares = program.key.take(gradient / ties)
        won = _stored(program, tensors).view_as(shares) == program.key.take(out)
        return None, None, None, *plain.gradients(program, tensors, won * shares)


class _Product(torch.autograd.Function):
    """gnnkit's matrix product. Users' code had second derivatives from torch's, and keeps them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        out, sums = products.multiply_rows(x, weight, bias, NO_FLOOR)
        ctx.no_tail = None, describe_columns(None, sums, 0), SLOPES["relu"]
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        ctx.shape = x.shape
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        if for_weight and not torch.is_grad_enabled():
            return tuple(
                products.gradients(ctx, x, weight, values_of(gradient.contiguous()), None, ctx.no_tail)
            )
        return (
            gradient @ weight if for_x else None,
            gradient.T @ x if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if products.suits(x, weight, bias):
        return _Product.apply(x.contiguous(), weight, bias)
    return torch.nn.functional.linear(x, weight, bias)
