"""Every operation in plain torch: for any device and precision, and the standard for the kernels.

Nothing here waits for the device: no `.item()`, `nonzero` or boolean indexing.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.core.spec import Activation
from gnnkit.graph import Graph
from gnnkit.ops.slots import filled_slots, from_dense, to_dense

EPSILON = 1e-5
GATE_EPSILON = 1e-6
LEAST_LENGTH = 1e-12
MOMENTUM = 0.1

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "leaky-relu": functional.leaky_relu,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "none": lambda x: x,
}


class NormState(NamedTuple):
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor
    training: bool


class TailArguments(NamedTuple):
    """Those of `batch_norm`, for an operation that applies it to its own result."""

    state: NormState | None
    row_scale: Tensor | None
    activation: Activation
    residual: Tensor | None
    mask: Tensor | None = None


def segment_sum(values: Tensor, segment: Tensor, count: int) -> Tensor:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, segment, values)


def segment_max(values: Tensor, segment: Tensor, count: int) -> Tensor:
    """Minus infinity for an empty segment. Starting from 0 would let that 0 tie with real values."""
    index = segment.reshape(-1, *[1] * (values.dim() - 1)).expand_as(values)
    lowest = -torch.inf if values.is_floating_point() else torch.iinfo(values.dtype).min
    return values.new_full((count, *values.shape[1:]), lowest).scatter_reduce(0, index, values, "amax")


def gather_src(g: Graph, h: Tensor) -> Tensor:
    return h.index_select(0, g.src)


def gather_dst(g: Graph, h: Tensor) -> Tensor:
    return h.index_select(0, g.dst)


def propagate(
    g: Graph, h: Tensor, weight: Tensor | None, src_scale: Tensor | None, dst_scale: Tensor | None
) -> Tensor:
    messages = gather_src(g, h if src_scale is None else h * src_scale[:, None])
    if weight is not None:
        messages = (messages.unflatten(1, (weight.shape[1], -1)) * weight[:, :, None]).flatten(1)
    total = segment_sum(messages, g.dst, g.num_nodes)
    return total if dst_scale is None else total * dst_scale[:, None]


class EdgeReductions(NamedTuple):
    """The sum and the maximum over the edges into each node, from which `aggregate` builds the rest."""

    sum: Callable[[Graph, Tensor], Tensor] = lambda g, values: segment_sum(values, g.dst, g.num_nodes)
    max: Callable[[Graph, Tensor], Tensor] = lambda g, values: segment_max(values, g.dst, g.num_nodes)

    def mean(self, g: Graph, values: Tensor) -> Tensor:
        return self.sum(g, values) / g.in_degree.clamp(min=1)[:, None]


_BY_SCATTER = EdgeReductions()


def aggregate(
    g: Graph,
    reductions: tuple[str, ...],
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
    over: EdgeReductions = _BY_SCATTER,
) -> Tensor:
    if at_edge is not None and edge_rows is not None:
        at_edge = at_edge.index_select(0, edge_rows)
    messages = at_edge
    if at_src is not None:
        messages = gather_src(g, at_src) if at_edge is None else gather_src(g, at_src) + at_edge
    assert messages is not None
    degree = g.in_degree[:, None]
    results = []
    for name in reductions:
        result = _reduce(g, messages, name, over)
        # All of a node's messages share at_dst, so it shifts their level and leaves their spread alone.
        if at_dst is not None and name in ("mean", "max", "min", "sum"):
            result = result + (at_dst * degree if name == "sum" else at_dst)
        is_zero_if_empty = name in ("sum", "mean") and at_dst is None
        results.append(result if is_zero_if_empty else torch.where(degree > 0, result, 0))
    return torch.stack(results, dim=1) if len(results) > 1 else results[0].unsqueeze(1)


def _reduce(g: Graph, messages: Tensor, name: str, over: EdgeReductions) -> Tensor:
    if name == "sum":
        return over.sum(g, messages)
    if name == "max":
        return over.max(g, messages)
    if name == "min":
        return -over.max(g, -messages)
    mean = over.mean(g, messages)
    if name == "mean":
        return mean
    deviations = messages - gather_dst(g, mean)
    if name == "std":
        return (over.mean(g, deviations.square()) + EPSILON).sqrt()
    order = int(name.removeprefix("moment"))
    moment = over.mean(g, deviations**order)
    with torch.no_grad():
        # The formula jumps at 0, which is where an odd moment of two messages lies. Without a floor,
        # rounding would choose the sign, and the result would depend on the order of the nodes.
        size = gather_dst(g, over.mean(g, messages.abs())) + deviations.abs()
        rounding = 2 * order * torch.finfo(messages.dtype).eps * size * deviations.abs() ** (order - 1)
        sign = torch.where(moment.abs() > over.mean(g, rounding), moment.sign(), 0)
    return sign * (moment.abs() + EPSILON) ** (1 / order)


def edge_softmax(g: Graph, scores: Tensor) -> Tensor:
    weights = (scores - gather_dst(g, segment_max(scores.detach(), g.dst, g.num_nodes))).exp()
    return weights / gather_dst(g, segment_sum(weights, g.dst, g.num_nodes))


def attend(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, slope: float) -> Tensor:
    scores = functional.leaky_relu(gather_src(g, at_src) + gather_dst(g, at_dst), slope)
    return propagate(g, h, edge_softmax(g, scores), None, None)


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    scores = gather_src(g, at_src) + gather_dst(g, at_dst) + at_edge
    gates = scores.sigmoid()
    gated = segment_sum(gates * gather_src(g, h), g.dst, g.num_nodes)
    return gated / (segment_sum(gates, g.dst, g.num_nodes) + GATE_EPSILON), scores


def pool(g: Graph, h: Tensor, reduce: str) -> Tensor:
    counts = g.node_counts.reshape(-1, *[1] * (h.dim() - 1))
    if reduce == "max":
        return torch.where(counts > 0, segment_max(h, g.graph_of_node, g.num_graphs), 0)
    total = segment_sum(h, g.graph_of_node, g.num_graphs)
    return total if reduce == "sum" else total / counts.clamp(min=1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    out = functional.linear(x, weight, bias)
    return out.relu() if relu else out


def dropout(x: Tensor, rate: float, residual: Tensor | None) -> Tensor:
    out = functional.dropout(x, rate)
    return out if residual is None else residual + out


def self_attention(g: Graph, terms: Tensor, heads: int, rate: float) -> Tensor:
    """The one operation that waits for the device, to learn the size of the largest graph."""
    queries, keys, values = to_dense(g, terms).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    # A graph with no nodes attends to its empty slots, which keeps the softmax finite.
    visible = filled_slots(g) | (g.node_counts == 0)[:, None]
    attended = functional.scaled_dot_product_attention(queries, keys, values, visible[:, None, None], rate)
    return from_dense(g, attended.transpose(1, 2).flatten(2))


def lookup(table: Tensor, rows: Tensor) -> Tensor:
    return functional.embedding(rows, table)


def unit_rows(x: Tensor, relu: bool) -> Tensor:
    out = functional.normalize(x, dim=1, eps=LEAST_LENGTH)
    return out.relu() if relu else out


def batch_norm(
    x: Tensor,
    state: NormState | None,
    mask: Tensor | None,
    row_scale: Tensor | None,
    activation: Activation,
    residual: Tensor | None,
) -> Tensor:
    if row_scale is not None:
        x = x * row_scale[:, None]
    if state is not None and mask is not None:
        x = _masked_norm(x, state, mask[:, None])
    elif state is not None:
        weight, bias, mean, variance, training = state
        x = functional.batch_norm(x, mean, variance, weight, bias, training and len(x) > 1, MOMENTUM, EPSILON)
    x = ACTIVATIONS[activation](x)
    return x if residual is None else x + residual


def _masked_norm(x: Tensor, state: NormState, mask: Tensor) -> Tensor:
    mean, variance = state.running_mean, state.running_var
    x = x.to(mean.dtype)  # bfloat16 cannot count past 256
    if state.training:
        count = mask.sum().to(x.dtype)
        batch_mean = torch.where(mask, x, 0).sum(0) / count.clamp(min=1)
        squares = torch.where(mask, x - batch_mean, 0).square().sum(0)
        mean = torch.where(count > 1, batch_mean, mean)
        variance = torch.where(count > 1, squares / count.clamp(min=1), variance)
        with torch.no_grad():
            momentum = (count > 1).to(x.dtype) * MOMENTUM
            state.running_mean.lerp_(batch_mean, momentum)
            state.running_var.lerp_(squares / (count - 1).clamp(min=1), momentum)
    # Zeroing the padding keeps it finite: an infinity there would reach the weights' gradients.
    return torch.where(mask, x - mean, 0) * (variance + EPSILON).rsqrt() * state.weight + state.bias
