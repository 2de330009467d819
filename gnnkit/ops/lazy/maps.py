"""Lin([x_i, x_j - x_i, e]) is (A - B) x_i + B x_j + C e, and the first two are taken on the nodes."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from gnnkit.ops.lazy import fused
from gnnkit.ops.lazy.calls import handles
from gnnkit.ops.lazy.expressions import Node, edge_rows, gathered, shared
from gnnkit.ops.lazy.operands import MOST_WIDTH, copy_of, deferred, need, ordinary, read, result
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.tensor import is_deferred

# The weight that multiplies the columns from a start to a stop of a node.
Terms = dict[tuple[Node, int, int], Tensor]
_MOST_RUNS = 64


@handles("linear", on_any=True)
def linear(scope: Scope, x: Any, weight: Any, bias: Any = None) -> Tensor:
    weight, bias = ordinary(scope, weight), None if bias is None else ordinary(scope, bias)
    need(weight.dim() == 2 and (bias is None or bias.shape == weight.shape[:1]))
    if not is_deferred(x):
        need(scope.has_kernels)
        return fused.product(ordinary(scope, x), weight, bias)
    state, (width, columns) = deferred(x), weight.shape
    need(len(state.shape) > 1 and state.shape[-1] == columns == state.node.width and width <= MOST_WIDTH)
    node, edges, terms = read(scope, state), state.shape[0], Terms()
    _split(node, 0, columns, weight, terms)
    if any(part.op == "gathered" for part, _, _ in terms):
        scope.done["moved maps"] += 1
        parts = [_term(scope, edges, *each, None if k else bias) for k, each in enumerate(terms.items())]
        node = functools.reduce(lambda one, other: Node("add", width, (one, other)), parts)
    else:
        need(scope.has_kernels)
        # It waits, since a sum over the edges could come first.
        node = Node(
            "linear", width, (node, *(shared(copy_of(each)) for each in (weight, bias) if each is not None))
        )
    return result(scope, node, (*state.shape[:-1], width))


@handles("matmul", "__matmul__", "mm")
def _matmul(scope: Scope, x: Any, other: Any, /) -> Tensor:
    need(is_deferred(x) and ordinary(scope, other).dim() == 2)
    return linear(scope, x, ordinary(scope, other).T)


def _is_on_nodes(node: Node) -> bool:
    if node.op in ("add", "sub", "neg") or (node.op == "pick" and len(node.detail.runs) <= _MOST_RUNS):
        return all(map(_is_on_nodes, node.args))
    return node.op == "gathered"


def _split(node: Node, start: int, stop: int, weight: Tensor, terms: Terms) -> None:
    if node.op == "pick" and len(node.detail.runs) <= _MOST_RUNS:
        offset = 0
        for arg, first, last in node.detail.runs:
            low, high = max(start, offset), min(stop, offset + last - first)
            if low < high:
                part = weight if (low, high) == (start, stop) else weight[:, low - start : high - start]
                _split(node.args[arg], first + low - offset, first + high - offset, part, terms)
            offset += last - first
    elif node.op in ("add", "sub", "neg") and _is_on_nodes(node):
        _split(node.args[0], start, stop, -weight if node.op == "neg" else weight, terms)
        if node.op != "neg":
            _split(node.args[1], start, stop, -weight if node.op == "sub" else weight, terms)
    else:
        key = node, start, stop
        terms[key] = terms[key] + weight if key in terms else weight


def _term(scope: Scope, edges: int, key: tuple[Node, int, int], weight: Tensor, bias: Tensor | None) -> Node:
    node, start, stop = key
    if node.op != "gathered":
        scope.done["edge products"] += 1
        rows = scope.settled(node, edges).tensor.reshape(edges, -1)
    else:
        rows = _gathered_rows(scope, node)
    mapped = scope.product(rows if stop - start == node.width else rows[:, start:stop], weight, bias)
    return gathered(mapped, node.detail) if node.op == "gathered" else edge_rows(mapped)


def _gathered_rows(scope: Scope, node: Node) -> Tensor:
    """An infinity in a row that no edge reads, as from dividing by a degree, must not reach the weight."""
    rows = node.tensor if node.tensor.dim() == 2 else node.tensor.view(-1, node.width)
    if scope.has_kernels and math.isfinite(rows.detach().sum()):
        return rows
    is_read = torch.zeros(len(rows), 1, dtype=torch.bool, device=rows.device)
    return torch.where(is_read.index_fill_(0, node.detail.tensor, True), rows, 0)
