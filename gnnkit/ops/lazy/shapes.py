"""Calls that rearrange a lazy tensor's rows, or read nothing but its shape and type."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.ops.lazy import layouts
from gnnkit.ops.lazy.calls import ON_LAZY, handles, spellings
from gnnkit.ops.lazy.expressions import Node
from gnnkit.ops.lazy.layouts import Shape
from gnnkit.ops.lazy.operands import (
    MOST_WIDTH,
    deferred,
    need,
    operand,
    ordinary,
    picked,
    read,
    result,
    shape_of,
)
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.tensor import Deferred, is_deferred, lazy_tensor

_VIEWS = "view reshape flatten unflatten squeeze unsqueeze expand contiguous narrow select chunk split unbind"


@functools.cache
def _strided(row: Shape, strides: Shape, offset: int) -> tuple[layouts.Pick, int]:
    """With the last place that it reads."""
    places = np.asarray(offset + sum(map(np.multiply, np.indices(row), strides)))
    return layouts.taken(places), int(places.max())


def _is_constant(value: Any) -> bool:
    """A view's call is made again when its base becomes real, so its arguments must not change meanwhile."""
    if type(value) is slice:
        return all(map(_is_constant, (value.start, value.stop, value.step)))
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return type(value) is int or value is None or value is Ellipsis


def view(func: Any, scope: Scope, x: Any, *args: Any, **kwargs: Any) -> Any:
    """torch itself says what the view reads, by the strides that it gives a tensor without data."""
    base, is_index = deferred(x), func is Tensor.__getitem__
    args = tuple([tuple(each) if type(each) is list and not is_index else each for each in args])
    need(_is_constant((*args, *kwargs.values())))
    made = func(torch.empty(base.shape, device="meta"), *args, **kwargs)
    pieces, views = made if isinstance(made, tuple) else (made,), []
    for place, piece in enumerate(pieces):
        shape, strides, node = tuple(piece.shape), piece.stride(), base.node
        need(shape[:1] == base.shape[:1] and strides[0] == node.width)
        need(0 < piece.numel() <= MOST_WIDTH * shape[0])
        pick, last = _strided(shape[1:], strides[1:], piece.storage_offset())
        need(last < node.width)
        if pick.runs != ((0, 0, node.width),):
            need(scope.has_kernels or len(pick.runs) == 1)
            node = picked(pick, scope.settled(node, shape[0]) if node.op == "linear" else node.stored or node)
        replay = functools.partial(_replay, func, args, kwargs, place if made is pieces else None)
        views.append(lazy_tensor(Deferred(scope, node, shape, base, replay)))
    return tuple(views) if made is pieces else views[0]


def _replay(func: Any, args: Any, kwargs: Any, place: int | None, base: Tensor) -> Tensor:
    made = func(base, *args, **kwargs)
    return made if place is None else made[place]


ON_LAZY.update({func: functools.partial(view, func) for func in spellings(*_VIEWS.split())})


def _shaped_as(func: Any, scope: Scope, x: Any, other: Any) -> Any:
    if is_deferred(x):
        return view(func, scope, x, tuple(shape_of(other)))
    need(type(x) is Tensor or type(x) is torch.nn.Parameter)
    return func(x, shape_of(other))


for _name in ("view", "reshape", "expand"):
    handles(f"{_name}_as")(functools.partial(_shaped_as, getattr(Tensor, _name)))


@handles("detach")
def _detach(scope: Scope, x: Any) -> Tensor:
    base = deferred(x)
    node = base.node.stored or base.node
    if node.op == "linear":
        node = scope.settled(node, base.shape[0])
    return lazy_tensor(Deferred(scope, Node("detach", node.width, (node,)), base.shape, base, Tensor.detach))


@handles("clone")
def _clone(scope: Scope, x: Any) -> Tensor:
    state = deferred(x)
    state.note_bypass()
    return result(scope, state.node, state.shape)


@handles("repeat")
def _repeat(scope: Scope, x: Any, *counts: Any) -> Tensor:
    state, counts = (
        deferred(x),
        tuple(counts[0]) if len(counts) == 1 and type(counts[0]) is not int else counts,
    )
    need(scope.has_kernels and _is_constant(counts) and len(counts) == len(state.shape) and counts[0] == 1)
    pick, row = layouts.tiled(state.shape[1:], counts[1:])
    need(0 < len(pick.places) <= MOST_WIDTH)
    return result(scope, picked(pick, read(scope, state)), (state.shape[0], *row))


def _join(scope: Scope, tensors: Any, dim: Any, is_stack: bool) -> Tensor:
    shapes = [tuple(shape_of(each)) for each in tensors]
    need(any(map(is_deferred, tensors)))
    rank = len(shapes[0]) + is_stack
    need(type(dim) is int and -rank < dim < rank and dim)
    axis = dim % rank
    given = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes] if is_stack else shapes
    need(len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in given}) == 1)
    need(sum(torch.Size(shape[1:]).numel() for shape in shapes) <= MOST_WIDTH)
    pick, row = layouts.joined(tuple(shape[1:] for shape in given), axis - 1)
    need(scope.has_kernels or len(pick.runs) == len(shapes))
    nodes = [operand(scope, each, shape) for each, shape in zip(tensors, shapes, strict=True)]
    return result(scope, picked(pick, *nodes), (shapes[0][0], *row))


@handles("cat", "concat", "concatenate")
def _cat(scope: Scope, tensors: Any, dim: Any = 0) -> Tensor:
    return _join(scope, tensors, dim, is_stack=False)


@handles("stack")
def _stack(scope: Scope, tensors: Any, dim: Any = 0) -> Tensor:
    return _join(scope, tensors, dim, is_stack=True)


@handles("to", "type_as", "float")
def _converted(scope: Scope, x: Any, target: Any = torch.float32) -> Tensor:
    if not is_deferred(x):
        need(type(x) is Tensor and is_deferred(target))
        return x.to(scope.graph.device, torch.float32)
    if isinstance(target, Tensor) and not is_deferred(target):
        ordinary(scope, target)
    else:
        need(is_deferred(target) or target is torch.float32 or target == scope.graph.device)
    return x


def _new(func: Any, is_like: bool, scope: Scope, x: Any, *args: Any, **kwargs: Any) -> Tensor:
    state = deferred(x)
    shape = state.shape if is_like else ()
    return func(torch.empty(shape, dtype=torch.float32, device=scope.graph.device), *args, **kwargs)


for _name in ("zeros", "ones", "full", "empty", "rand", "randn"):
    ON_LAZY.update({func: functools.partial(_new, func, False) for func in spellings(f"new_{_name}")})
    ON_LAZY.update({func: functools.partial(_new, func, True) for func in spellings(f"{_name}_like")})
