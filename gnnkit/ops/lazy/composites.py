"""Norms and the softmax within a row, from the lazy versions of simpler calls."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.ops.lazy.arithmetic import row_sum
from gnnkit.ops.lazy.calls import ON_LAZY, handles
from gnnkit.ops.lazy.operands import deferred, element_wise, need, ordinary, result
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.shapes import view

_MOST_COMPARED = 16


def _apply(scope: Scope, op: str, *values: Any) -> Tensor:
    return result(scope, *element_wise(scope, op, *values))


def _length(scope: Scope, x: Any, order: Any, dim: Any, keepdim: bool) -> Tensor:
    need(type(dim) is int and order in (2, "fro", None))
    return _apply(scope, "root", row_sum(scope, _apply(scope, "square", x), dim, keepdim, is_mean=False))


@handles("norm")
def _norm(
    scope: Scope,
    x: Any,
    p: Any = 2,
    dim: Any = None,
    keepdim: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Tensor:
    need(out is None and dtype is None)
    return _length(scope, x, p, dim, keepdim)


def _vector_norm(scope: Scope, x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    return _length(scope, x, ord, dim, keepdim)


ON_LAZY[torch.linalg.norm] = ON_LAZY[torch.linalg.vector_norm] = _vector_norm


@handles("normalize")
def _normalize(scope: Scope, x: Any, p: Any, dim: Any, eps: Any, out: Any) -> Tensor:
    need(out is None and type(eps) is float)
    return _apply(scope, "div", x, _apply(scope, "clamp_min", _length(scope, x, p, dim, True), eps))


def _layer_norm(scope: Scope, x: Any, row: Any, weight: Any, bias: Any, eps: Any) -> Tensor:
    row, scaling = (
        tuple(row),
        [(op, each) for op, each in (("mul", weight), ("add", bias)) if each is not None],
    )
    need(
        row == deferred(x).shape[1:][-len(row) :] and all(ordinary(scope, v).shape == row for _, v in scaling)
    )
    mean = functools.partial(row_sum, scope, dim=tuple(range(-len(row), 0)), keepdim=True, is_mean=True)
    centred = _apply(scope, "sub", x, mean(x))
    variance = mean(_apply(scope, "square", centred))
    out = _apply(scope, "mul", centred, _apply(scope, "rsqrt", _apply(scope, "add", variance, eps)))
    for op, values in scaling:
        out = _apply(scope, op, out, values)
    return out


ON_LAZY[functional.layer_norm] = _layer_norm


@handles("softmax")
def _softmax(scope: Scope, x: Any, dim: Any, *, _stacklevel: int = 0, dtype: Any = None) -> Tensor:
    shape = deferred(x).shape
    need(dtype is None and type(dim) is int and -len(shape) < dim < len(shape) and dim)
    need(shape[dim] <= _MOST_COMPARED)
    columns = view(Tensor.split, scope, ON_LAZY[Tensor.detach](scope, x), 1, dim)
    highest = functools.reduce(functools.partial(_apply, scope, "maximum"), columns)
    weights = _apply(scope, "exp", _apply(scope, "sub", x, highest))
    shares = _apply(scope, "div", weights, row_sum(scope, weights, dim, True, is_mean=False))
    # They are few, and a kernel that read their expression would work it out for each pass.
    scope.settled(deferred(shares).node, shape[0])
    return shares
