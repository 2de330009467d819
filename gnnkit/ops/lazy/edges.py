"""Where expressions begin and end: rows gathered by an index, and reduced by one.

Calls are known by what they ask of torch, so it does not matter whose layer makes them.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.ops.lazy import fused
from gnnkit.ops.lazy.calls import ON_ANY, ON_LAZY, handles
from gnnkit.ops.lazy.expressions import Index, Node, edge_rows, gathered, program_of
from gnnkit.ops.lazy.kernels.groups import groups_of
from gnnkit.ops.lazy.kernels.loops import Ending
from gnnkit.ops.lazy.operands import (
    MOST_WIDTH,
    copy_of,
    deferred,
    is_row_major,
    need,
    ordinary,
    read,
    result,
    shape_of,
)
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.shapes import view
from gnnkit.ops.lazy.tensor import is_deferred

# Where only linear maps move, narrower rows would not repay the copies.
_LEAST_WIDTH_WITHOUT_KERNELS = 8


def _known(scope: Scope, index: Tensor, rows: int) -> Index:
    known = scope.indices.identify(index)
    need(known is not None and known.rows <= rows)  # kernels check no bounds
    assert known is not None
    return known


def _is_first(dim: Any, tensor: Tensor) -> bool:
    return type(dim) is int and tensor.dim() > 0 and dim in (0, -tensor.dim())


def gather(scope: Scope, rows: Any, index: Any, take: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """`take` is a backend's own gather by this index."""
    rows, index, g = ordinary(scope, rows), ordinary(scope, index, torch.int64), scope.graph
    need(index.dim() == 1 and rows.dim() and is_row_major(rows))
    count, width = len(index), rows.numel() // len(rows)
    # A few chosen rows, or a row for each node, are no messages.
    need(
        count >= max(len(rows), 2) and (count != g.num_nodes or count == g.num_edges) and width <= MOST_WIDTH
    )
    if scope.has_kernels:
        need(width > 1)  # torch fills its vectors with single numbers, where a kernel would use one lane
        known = _known(scope, index, len(rows))
    else:
        need(width >= _LEAST_WIDTH_WITHOUT_KERNELS)
        known = Index(index, take) if take else Index(own := index.clone(), lambda values: values[own])
    return result(scope, gathered(copy_of(rows), known), (count, *rows.shape[1:]))


@handles("index_select", on_any=True)
def _index_select(scope: Scope, rows: Any, dim: Any, index: Any) -> Tensor:
    need(_is_first(dim, ordinary(scope, rows)))
    return gather(scope, rows, index)


def _takes_all(index: Any) -> bool:
    return index is ... or (type(index) is slice and index.start is index.stop is index.step is None)


@handles("__getitem__", on_any=True)
def _item(scope: Scope, rows: Any, index: Any) -> Tensor:
    if is_deferred(rows):
        return view(Tensor.__getitem__, scope, rows, index)
    if type(index) is tuple and index and all(map(_takes_all, index[1:])):
        index = index[0]
    return gather(scope, rows, index)


def _embedding(
    scope: Scope, index: Any, table: Any, *, padding_idx: Any, max_norm: Any, norm_type: Any, **flags: Any
) -> Tensor:
    need(padding_idx is None and max_norm is None and not any(flags.values()))
    return gather(scope, table, index)


ON_ANY[functional.embedding] = ON_LAZY[functional.embedding] = _embedding


def _column(scope: Scope, index: Any, shape: Any) -> Tensor:
    """Of an index that was expanded along the rows."""
    index = ordinary(scope, index, torch.int64)
    need(index.shape == shape and index.dim())
    need(not any(step for size, step in zip(shape[1:], index.stride()[1:], strict=True) if size > 1))
    return index.as_strided(shape[:1], index.stride()[:1])


@handles("gather", on_any=True)
def _gather_values(scope: Scope, rows: Any, dim: Any, index: Any) -> Tensor:
    need(_is_first(dim, ordinary(scope, rows)))
    return gather(scope, rows, _column(scope, index, (*shape_of(index)[:1], *shape_of(rows)[1:])))


def _reduce(
    scope: Scope, in_place: bool, target: Any, dim: Any, index: Any, source: Any, ending: Ending
) -> Tensor:
    out, index, shape = ordinary(scope, target), ordinary(scope, index, torch.int64), shape_of(source)
    need(scope.has_kernels and _is_first(dim, out) and out.is_contiguous())
    need(index.dim() == 1 and shape == (len(index), *out.shape[1:]) and out.numel() <= MOST_WIDTH * len(out))
    if out.requires_grad and scope.has_gradients:
        need(ending.kind == "sum" and not (in_place and out.is_leaf))
    key = _known(scope, index, len(out)) if is_deferred(source) or out.numel() > len(out) else None
    if key is None or not is_deferred(source):
        need(key)  # torch adds up single numbers as fast
        # It is read at once, and so needs no copy.
        rows = ordinary(scope, source).contiguous()
        node = edge_rows(rows if scope.has_gradients else rows.detach())
    elif (
        (state := deferred(source)).node.op == "linear" and state.node.stored is None and ending.kind == "sum"
    ):
        state.note_bypass()
        mapped = _sum_then_map(scope, state.node, key, len(out)).view(out.shape)
        if not in_place:
            return out + mapped
        out.add_(mapped)
        return target
    else:
        node = read(scope, state)
    assert key is not None
    out = _reduced(scope, out if in_place else out.clone(), node, key, ending)
    return target if in_place else out


def _reduced(scope: Scope, out: Tensor, node: Node, key: Index, ending: Ending) -> Tensor:
    program, tensors = program_of(node, len(key.tensor), key)
    scope.done["kernels"] += 1
    if ending.kind == "sum":
        return fused.Sum.apply(out, program, *tensors)
    return fused.Extreme.apply(out, program, ending._replace(counts_ties=bool(node.learned)), *tensors)


def _sum_then_map(scope: Scope, node: Node, key: Index, rows: int) -> Tensor:
    """The sum of Lin(m_j) is Lin of the sum of m_j, with the bias once for each edge."""
    scope.done["moved maps"] += 1
    messages, weight, *bias = node.args
    zeros = torch.zeros(rows, messages.width, dtype=torch.float32, device="cpu")
    mapped = scope.product(
        _reduced(scope, zeros, messages.stored or messages, key, Ending("sum")), weight.tensor, None
    )
    sizes = np.zeros(rows, np.float32)
    sizes[: key.rows] = np.diff(groups_of(key, len(key.tensor)).starts)
    counts = torch.from_numpy(sizes)[:, None]
    if bias:
        mapped = mapped.addmm_(counts, bias[0].tensor[None])
    # Plain torch never reads the gradient of a row without edges, which may be NaN.
    return mapped if sizes.all() else torch.where(counts > 0, mapped, 0)


def _index_add(in_place: bool, scope: Scope, out: Any, dim: Any, index: Any, source: Any) -> Tensor:
    return _reduce(scope, in_place, out, dim, index, source, Ending("sum"))


def _scatter_add(in_place: bool, scope: Scope, out: Any, dim: Any, index: Any, src: Any) -> Tensor:
    return _reduce(scope, in_place, out, dim, _column(scope, index, shape_of(src)), src, Ending("sum"))


def _scatter_reduce(
    in_place: bool,
    scope: Scope,
    out: Any,
    dim: Any,
    index: Any,
    src: Any,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    index = _column(scope, index, shape_of(src))
    if reduce in ("amax", "amin") or (reduce == "sum" and include_self):
        return _reduce(scope, in_place, out, dim, index, src, Ending(reduce, bool(include_self)))
    need(reduce in ("sum", "mean"))
    own = ordinary(scope, out)
    total = _reduce(
        scope, True, own.clone() if include_self else torch.zeros_like(own), dim, index, src, Ending("sum")
    )
    counts = (index.bincount(minlength=len(own)) + include_self).view(-1, *[1] * (own.dim() - 1))
    total = torch.where(counts > 0, total / counts.clamp(min=1) if reduce == "mean" else total, own)
    return own.copy_(total) if in_place else total


for _name, _handler in (
    ("index_add", _index_add),
    ("scatter_add", _scatter_add),
    ("scatter_reduce", _scatter_reduce),
):
    handles(_name, on_any=True)(functools.partial(_handler, False))
    handles(f"{_name}_", on_any=True)(functools.partial(_handler, True))
