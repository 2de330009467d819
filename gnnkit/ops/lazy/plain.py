"""A program in torch's own operations: for a GPU, and for the derivatives that kernels lack."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.ops.lazy.expressions import Program, Step

_SPELLED_OTHERWISE: dict[str, Callable[..., Tensor]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "root": lambda a: a.masked_fill(a == 0, 1).sqrt().masked_fill(a == 0, 0),
    "where": lambda mask, a, b: torch.where(mask > 0, a, b),
    **{name: getattr(functional, name) for name in ("leaky_relu", "elu", "silu", "gelu", "softplus")},
}


def evaluate(program: Program, tensors: Sequence[Tensor]) -> Tensor:
    """As [edges, width]."""
    values: list[Any] = []
    unread, numbers = iter(tensors), iter(program.numbers)
    for step in program.steps:
        if step.op == "number":
            values.append(next(numbers))
        elif not step.args:
            values.append(_leaf(program, step, next(unread).reshape(-1, step.width)))
        else:
            values.append(_worked_out(step, [values[arg] for arg in step.args]))
    return values[-1]


def _leaf(program: Program, step: Step, rows: Tensor) -> Tensor:
    if step.op in ("edge", "shared"):
        return rows.expand(program.edges, -1)
    index = program.key if step.op == "grouped" else program.indices[step.detail]
    assert index is not None
    return index.take(rows)


def _worked_out(step: Step, args: list[Any]) -> Tensor:
    if step.op == "pick":
        return torch.cat([args[arg][:, start:stop] for arg, start, stop in step.detail.runs], 1)
    if step.op == "sum":
        axes = [axis + 1 for axis in step.detail.axes]
        return args[0].reshape(-1, *step.detail.row).sum(axes).reshape(-1, step.width)
    if step.op == "linear":
        weight, *bias = (each[0] for each in args[1:])
        return functional.linear(args[0], weight.view(step.width, -1), *bias)
    return (_SPELLED_OTHERWISE.get(step.op) or getattr(torch, step.op))(*args)


def gradients(program: Program, tensors: Sequence[Tensor], gradient: Tensor) -> list[Tensor | None]:
    """Of each tensor, for a backward pass. They can be differentiated again if grad mode is on."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # One tensor may have been made from another, and a view keeps that path out of its gradient.
        pairs = zip(tensors, program.leaves, strict=True)
        views = [each.view_as(each) if leaf.is_learned else each.detach() for each, leaf in pairs]
        out, learned = evaluate(program, views), [each for each in views if each.requires_grad]
        found = iter(torch.autograd.grad(out, learned, gradient.reshape(out.shape), create_graph=again))
    return [next(found) if each.requires_grad else None for each in views]
