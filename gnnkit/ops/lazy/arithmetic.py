"""Element-wise calls on lazy tensors, and sums within a row."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.core.spec import Backend
from gnnkit.ops import dense
from gnnkit.ops.lazy import layouts
from gnnkit.ops.lazy.calls import ON_LAZY, handles, spellings
from gnnkit.ops.lazy.expressions import Node, edge_rows, number
from gnnkit.ops.lazy.layouts import Shape
from gnnkit.ops.lazy.operands import Declined, deferred, element_wise, need, ordinary, read, result
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.tensor import lazy_tensor

Formula = Callable[..., tuple[Node, Shape]]
_UNARY = "neg abs square sqrt rsqrt reciprocal exp log sigmoid tanh relu silu"
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_NARROW = 16


def _formula(*names: str) -> Callable[[Formula], Formula]:
    """Serves these functions, and their versions that work in place."""

    def register(formula: Formula) -> Formula:
        def call(scope: Scope, *args: Any, inplace: bool = False, **kwargs: Any) -> Tensor:
            if not inplace:
                return result(scope, *formula(scope, *args, **kwargs))
            target = deferred(args[0])
            need(not target.has_aliases)
            node, shape = formula(scope, *args, **kwargs)
            need(shape == target.shape and bool(node.learned) == bool(target.node.learned))
            target.node, target.is_bypassed = node, False
            return lazy_tensor(target)

        handles(*names, *(f"__{name}__" for name in names))(call)
        in_place = spellings(*(f"{name}_" for name in names), *(f"__i{name}__" for name in names))
        ON_LAZY.update(dict.fromkeys(in_place, functools.partial(call, inplace=True)))
        return formula

    return register


def _unary(op: str, scope: Scope, x: Any, /) -> tuple[Node, Shape]:
    return element_wise(scope, op, x)


def _binary(op: str, scope: Scope, x: Any, other: Any, /) -> tuple[Node, Shape]:
    return element_wise(scope, op, x, other)


for _op in _UNARY.split():
    _formula(_op)(functools.partial(_unary, _op))
for _op in ("add", "sub", "mul", "div"):
    _formula(_op)(functools.partial(_binary, _op))
_formula("truediv", "true_divide")(functools.partial(_binary, "div"))
_formula("rsub")(lambda scope, x, other, /: element_wise(scope, "sub", other, x))
_formula("rdiv", "rtruediv")(lambda scope, x, other, /: element_wise(scope, "div", other, x))


def _extreme(op: str, scope: Scope, x: Any, other: Any, /) -> tuple[Node, Shape]:
    need(isinstance(other, Tensor))  # `max(x, 1)` is along an axis
    return element_wise(scope, op, x, other)


_formula("maximum", "max")(functools.partial(_extreme, "maximum"))
_formula("minimum", "min")(functools.partial(_extreme, "minimum"))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and not math.isnan(value)


@_formula("pow")
def _power(scope: Scope, x: Any, exponent: Any) -> tuple[Node, Shape]:
    need(_is_number(exponent) and exponent in _POWERS)
    return element_wise(scope, _POWERS[exponent], x)


@_formula("leaky_relu")
def _leaky_relu(scope: Scope, x: Any, negative_slope: Any = 0.01) -> tuple[Node, Shape]:
    need(_is_number(negative_slope))
    return element_wise(scope, "leaky_relu", x, negative_slope)


@_formula("elu")
def _elu(scope: Scope, x: Any, alpha: Any = 1) -> tuple[Node, Shape]:
    need(alpha == 1)
    return element_wise(scope, "elu", x)


@_formula("gelu")
def _gelu(scope: Scope, x: Any, approximate: str = "none") -> tuple[Node, Shape]:
    need(approximate == "none")
    return element_wise(scope, "gelu", x)


@_formula("softplus")
def _softplus(scope: Scope, x: Any, beta: Any = 1, threshold: Any = 20) -> tuple[Node, Shape]:
    need((beta, threshold) == (1, 20))
    return element_wise(scope, "softplus", x)


@_formula("clamp", "clip", "clamp_min")
def _clamp(scope: Scope, x: Any, min: Any = None, max: Any = None) -> tuple[Node, Shape]:
    bounds = [(op, bound) for op, bound in (("clamp_min", min), ("clamp_max", max)) if bound is not None]
    need(bounds and all(_is_number(bound) for _, bound in bounds) and (len(bounds) == 1 or min < max))
    node, shape = element_wise(scope, bounds[0][0], x, bounds[0][1])
    for op, bound in bounds[1:]:
        node = Node(op, node.width, (node, number(bound)))
    return node, shape


@_formula("masked_fill")
def _masked_fill(scope: Scope, x: Any, mask: Any, value: Any) -> tuple[Node, Shape]:
    need(type(value) in (int, float))
    node, shape = element_wise(scope, "where", ordinary(scope, mask, torch.bool), value, x)
    need(shape == deferred(x).shape)
    return node, shape


def _where(scope: Scope, condition: Any, x: Any, other: Any, /) -> Tensor:
    return result(scope, *element_wise(scope, "where", ordinary(scope, condition, torch.bool), x, other))


ON_LAZY[torch.where] = _where


def _masked(scope: Scope, x: Any, drop: Callable[[Tensor], Tensor]) -> Tensor:
    """The mask is drawn now, and by the call that would have drawn it."""
    state = deferred(x)
    need(scope.has_kernels)
    node = read(scope, state)
    kept = drop(torch.ones(state.shape, dtype=torch.float32, device="cpu"))
    return result(scope, Node("mul", node.width, (node, edge_rows(kept))), state.shape)


def _dropout(scope: Scope, x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    need(_is_number(p) and 0 <= p < 1)
    if not (training and p):
        return x
    need(not inplace)
    return _masked(scope, x, functools.partial(functional.dropout, p=p))


def _own_dropout(scope: Scope, x: Any, rate: float, residual: Any, *, backend: Backend) -> Tensor:
    need(residual is None)
    return _masked(scope, x, functools.partial(dense.dropout, rate=rate, backend=backend))


ON_LAZY[functional.dropout], ON_LAZY[dense.dropout] = _dropout, _own_dropout


def row_sum(scope: Scope, x: Any, dim: Any, keepdim: bool, *, is_mean: bool) -> Tensor:
    state, given = deferred(x), dim if isinstance(dim, (tuple, list)) else [dim]
    (edges, *row), rank = state.shape, len(state.shape)
    if not (scope.has_kernels and all(type(each) is int and -rank <= each < rank for each in given)):
        raise Declined
    axes = tuple(sorted({each % rank - 1 for each in given}))
    need(len(axes) == len(given) > 0 and axes[0] >= 0)
    kept = [1 if axis in axes else size for axis, size in enumerate(row) if keepdim or axis not in axes]
    rows = read(scope, state)
    node = Node("sum", math.prod(kept), (rows,), layouts.summed(tuple(row), axes))
    if is_mean:
        node = Node("div", node.width, (node, number(rows.width // node.width)))
    # A few scores are cheaper to keep than to work out again for each pass of a softmax.
    return result(
        scope, scope.settled(node, edges) if node.width <= _NARROW < rows.width else node, (edges, *kept)
    )


def _total(is_mean: bool, scope: Scope, x: Any, dim: Any, keepdim: bool = False) -> Tensor:
    """One number for each edge is left to torch from here on, as a gathered one is."""
    total = row_sum(scope, x, dim, keepdim, is_mean=is_mean)
    return state.real() if (state := deferred(total)).node.width == 1 else total


handles("sum")(functools.partial(_total, False))
handles("mean")(functools.partial(_total, True))
