"""From the arguments of a torch call to nodes, and from a node to the call's result.

An ordinary tensor enters an expression as a copy. Whatever is then written to it, by whichever alias,
the expression keeps the values that plain torch would have read.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gnnkit.ops.lazy import layouts
from gnnkit.ops.lazy.expressions import MOST_WORK, Node, edge_rows, number, shared
from gnnkit.ops.lazy.layouts import Shape
from gnnkit.ops.lazy.scope import Scope
from gnnkit.ops.lazy.tensor import Deferred, LazyTensor, is_deferred, lazy_tensor, state_of

MOST_WIDTH = 2048
_LINEAR = ("add", "sub", "neg")


class Declined(Exception):
    """This call is left to torch, which also raises whatever is wrong with it."""


def need(condition: Any) -> None:
    if not condition:
        raise Declined


def deferred(value: Any) -> Deferred:
    need(is_deferred(value))
    return state_of(value)


def ordinary(scope: Scope, value: Any, *dtypes: torch.dtype) -> Tensor:
    """A dense tensor on the graph's device, of float32 unless other types are named."""
    if type(value) is LazyTensor:
        value = state_of(value).value
    need(type(value) is Tensor or type(value) is nn.Parameter)
    need(value.dtype in (dtypes or (torch.float32,)) and value.layout is torch.strided)
    need(value.device == scope.graph.device and not value.is_nested and value.numel())
    need(not (value.is_neg() or value._is_zerotensor()))  # their memory does not hold their values
    return value


def copy_of(tensor: Tensor) -> Tensor:
    if tensor.dtype is not torch.float32:
        return tensor.to(torch.float32, memory_format=torch.contiguous_format)
    return tensor.clone(memory_format=torch.contiguous_format)


def is_row_major(tensor: Tensor) -> bool:
    """Else torch would lay its result out otherwise, and random numbers would fill it in another order."""
    if tensor.is_contiguous():
        return True
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and step]
    return all(one >= other for one, other in pairwise(strides))


def shape_of(value: Any) -> Shape:
    if type(value) is not LazyTensor:
        need(isinstance(value, Tensor))
        return value.shape
    state = value.deferred
    return state.shape if state.value is None else state.value.shape


def read(scope: Scope, state: Deferred) -> Node:
    state.note_bypass()
    node = state.node.stored or state.node
    return scope.settled(node, state.shape[0]) if node.op == "linear" or node.work > MOST_WORK else node


def operand(scope: Scope, value: Any, shape: Shape) -> Node:
    """`value` broadcast to `shape`."""
    if type(value) in (int, float):
        return number(value)
    if is_deferred(value):
        state = state_of(value)
        node, row = read(scope, state), state.shape[1:]
    else:
        tensor = ordinary(scope, value, torch.float32, torch.bool, torch.int64)
        need(is_row_major(tensor))
        by_edge = tensor.dim() == len(shape) and len(tensor) > 1
        node = (edge_rows if by_edge else shared)(copy_of(tensor))
        row = tensor.shape[1:] if tensor.dim() == len(shape) else tensor.shape
    if row == shape[1:]:
        return node
    need(scope.has_kernels)
    return picked(layouts.spread(tuple(row), shape[1:]), node)


def picked(pick: layouts.Pick, *nodes: Node) -> Node:
    if pick.runs == ((0, 0, nodes[0].width),):
        return nodes[0]
    return Node("pick", len(pick.places), nodes, pick)


def common_shape(values: Sequence[Any]) -> Shape:
    """Of an element-wise result, if its first axis is that of each lazy operand."""
    lazy = [value.deferred.shape for value in values if is_deferred(value)]
    need(lazy)
    edges, rank, rows = lazy[0][0], len(lazy[0]), []
    need(all(len(shape) == rank for shape in lazy))
    for value in values:
        if type(value) not in (int, float):
            shape = tuple(shape_of(value))
            need(len(shape) < rank or (len(shape) == rank and shape[0] in (1, edges)))
            rows.append(shape[1:] if len(shape) == rank else shape)
    try:
        return (edges, *layouts.broadcast(*rows))
    except ValueError:
        raise Declined from None


def element_wise(scope: Scope, op: str, *values: Any) -> tuple[Node, Shape]:
    need(scope.has_kernels or op in _LINEAR)
    shape = common_shape(values)
    width = torch.Size(shape[1:]).numel()
    need(0 < width <= MOST_WIDTH)
    return Node(op, width, tuple([operand(scope, value, shape) for value in values])), shape


def result(scope: Scope, node: Node, shape: Shape) -> LazyTensor:
    return lazy_tensor(Deferred(scope, node, shape))
