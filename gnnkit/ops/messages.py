"""Operations along edges, and from nodes to graphs."""

import math
from collections.abc import Sequence

from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.dense import linear
from gnnkit.ops.dispatch import as_fraction, as_number, expect_rows, fused_implementation, implementation

REDUCTIONS = ("mean", "max", "min", "std", "sum", "moment3", "moment4", "moment5")


def propagate(
    g: Graph,
    h: Tensor,
    *,
    reduce: str = "sum",
    weight: Tensor | None = None,
    src_scale: Tensor | None = None,
    dst_scale: Tensor | None = None,
) -> Tensor:
    """out_i = dst_scale_i * reduce over j in N(i) of weight_ij * src_scale_j * h_j.

    `h` is [nodes, d] and the scales are [nodes]. `weight` is [edges], or [edges, heads] to weigh each
    of `heads` equal slices of `h` apart; with more axes, it broadcasts against `h`'s. `reduce` is sum or
    mean, or unweighted any of `REDUCTIONS`. An integer `h` stays so only in a plain sum, max or min.
    """
    for name, values in (("h", h), ("src_scale", src_scale), ("dst_scale", dst_scale)):
        expect_rows(name, values, g.num_nodes, "nodes")
    expect_rows("weight", weight, g.num_edges, "edges")
    fractional = reduce == "mean" or any(each is not None for each in (weight, src_scale, dst_scale))
    h = as_fraction(h) if fractional else as_number(h)
    weight = None if weight is None else _by_slices(weight, h)
    if h.dim() != 2:
        flat = h.reshape(g.num_nodes, h.shape[1:].numel())
        out = propagate(g, flat, reduce=reduce, weight=weight, src_scale=src_scale, dst_scale=dst_scale)
        return out.reshape(h.shape)
    if reduce not in ("sum", "mean"):
        if any(each is not None for each in (weight, src_scale, dst_scale)):
            raise ValueError(f"weights and scales go with sum or mean, not with {reduce}")
        return aggregate(g, h, [reduce]).squeeze(1)
    if reduce == "mean":
        share = 1 / g.in_degree.clamp(min=1).to(h.dtype)
        dst_scale = share if dst_scale is None else share * dst_scale
    src_scale, dst_scale = (
        None if scale is None else scale.to(h.dtype).reshape(g.num_nodes) for scale in (src_scale, dst_scale)
    )
    return implementation("propagate", g.backend, h)(g, h, weight, src_scale, dst_scale)


def _by_slices(weight: Tensor, h: Tensor) -> Tensor:
    """As [edges, slices], for equal slices of h's flattened rows."""
    if weight.shape[1:] == (h.shape[1:].numel(),):
        return weight.to(h.dtype)
    given, row = list(weight.shape[1:]), list(h.shape[1:]) or [1]
    while given and given[-1] == 1:
        given.pop()
    if len(row) == 1 and len(given) <= 1:
        if given and row[0] % given[0]:
            raise ValueError(f"{given[0]} heads do not divide a width of {row[0]}")
        wanted = given
    else:
        wanted = row[: len(given)]
        if len(given) > len(row) or any(ours not in (1, its) for ours, its in zip(given, row, strict=False)):
            raise ValueError(f"a weight of {tuple(weight.shape)} does not suit an h of {tuple(h.shape)}")
    spread = weight.to(h.dtype).reshape(len(weight), *given).expand(len(weight), *wanted)
    return spread.reshape(len(weight), math.prod(wanted))


def sum_with_own(g: Graph, h: Tensor, own_weight: Tensor | float) -> Tensor:
    """out_i = own_weight h_i + sum over j in N(i) of h_j, where `own_weight` is one number."""
    expect_rows("h", h, g.num_nodes, "nodes")
    kernel = fused_implementation("sum_with_own", g.backend, h)
    plain = h.dim() == 2 and not (isinstance(own_weight, Tensor) and own_weight.dim())
    if kernel and plain and (result := kernel(g, h, own_weight)) is not None:
        return result
    return own_weight * as_number(h) + propagate(g, h)


def aggregate(
    g: Graph,
    at_src: Tensor | None,
    reductions: Sequence[str],
    *,
    at_dst: Tensor | None = None,
    at_edge: Tensor | None = None,
    edge_rows: Tensor | None = None,
) -> Tensor:
    """Several reductions of m_ij = at_src_j + at_dst_i + at_edge_ij in one pass: [nodes, reductions, d].

    With `edge_rows`, `at_edge` is a small table and edge k takes its row `edge_rows[k]`.
    std is sqrt(variance + 1e-5); moment n is sign(M) (|M| + 1e-5)^(1/n), M being the n-th central moment.
    """
    widen = as_number if set(reductions) <= {"sum", "max", "min"} else as_fraction
    at_src, at_dst, at_edge = (None if term is None else widen(term) for term in (at_src, at_dst, at_edge))
    like = check_messages(g, reductions, at_src, at_dst, at_edge, edge_rows)
    run = implementation("aggregate", g.backend, like)
    return run(g, tuple(reductions), at_src, at_dst, at_edge, edge_rows)


def check_messages(
    g: Graph,
    reductions: Sequence[str],
    at_src: Tensor | None,
    at_dst: Tensor | None,
    at_edge: Tensor | None,
    edge_rows: Tensor | None,
) -> Tensor:
    """The first of the terms, once they are known to fit each other and the graph."""
    terms = [term for term in (at_src, at_dst, at_edge) if term is not None]
    if at_src is None and at_edge is None:
        raise ValueError("a message needs at_src or at_edge")
    if any(term.dim() != 2 or term.shape[1] != terms[0].shape[1] for term in terms):
        raise ValueError(f"a message's terms must be matrices of one width: {[t.shape for t in terms]}")
    if not reductions or len(set(reductions)) != len(reductions) or not set(reductions) <= set(REDUCTIONS):
        raise ValueError(f"reductions must be distinct names from {REDUCTIONS}, not {reductions}")
    expect_rows("at_src", at_src, g.num_nodes, "nodes")
    expect_rows("at_dst", at_dst, g.num_nodes, "nodes")
    expect_rows("at_edge", at_edge if edge_rows is None else edge_rows, g.num_edges, "edges")
    return terms[0]


def attend(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, slope: float = 0.2) -> Tensor:
    """out_i = sum_j alpha_ij h_j, alpha being the softmax over N(i) of LeakyReLU(at_src_j + at_dst_i).

    The scores are [nodes, heads], and each head weighs its own slice of the [nodes, d] matrix `h`.
    """
    expect_rows("h", h, g.num_nodes, "nodes")
    expect_rows("at_src", at_src, g.num_nodes, "nodes")
    if h.dim() != 2 or at_src.dim() != 2 or at_src.shape != at_dst.shape or h.shape[1] % at_src.shape[1]:
        raise ValueError(f"scores of {at_src.shape} and {at_dst.shape} do not suit an h of {h.shape}")
    h, at_src, at_dst = map(as_fraction, (h, at_src, at_dst))
    return implementation("attend", g.backend, h)(g, h, at_src, at_dst, slope)


def gated_mean(g: Graph, h: Tensor, at_src: Tensor, at_dst: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor]:
    """sum_j sigmoid(s_ij) h_j / (sum_j sigmoid(s_ij) + 1e-6), and s_ij = at_src_j + at_dst_i + at_edge_ij.

    `at_edge` is [edges, d] and the others are [nodes, d].
    """
    expect_rows("h", h, g.num_nodes, "nodes")
    alike = h.shape == at_src.shape == at_dst.shape and at_edge.shape == (g.num_edges, *h.shape[1:])
    if h.dim() != 2 or not alike:
        raise ValueError(f"expected three [nodes, d] and one [edges, d], not {h.shape} and {at_edge.shape}")
    h, at_src, at_dst, at_edge = map(as_fraction, (h, at_src, at_dst, at_edge))
    return implementation("gated_mean", g.backend, h)(g, h, at_src, at_dst, at_edge)


def gather_src(g: Graph, h: Tensor) -> Tensor:
    """h_j for each edge j -> i."""
    expect_rows("h", h, g.num_nodes, "nodes")
    return implementation("gather_src", g.backend, h)(g, h)


def gather_dst(g: Graph, h: Tensor) -> Tensor:
    """h_i for each edge j -> i."""
    expect_rows("h", h, g.num_nodes, "nodes")
    return implementation("gather_dst", g.backend, h)(g, h)


def map_ends(
    g: Graph, at_src: Tensor, at_dst: Tensor, weight: Tensor, bias: Tensor, *, relu: bool = False
) -> Tensor:
    """`linear` of ReLU(at_src_j + at_dst_i), for each edge j -> i. Both terms are [nodes, d]."""
    expect_rows("at_src", at_src, g.num_nodes, "nodes")
    if at_src.dim() != 2 or at_src.shape != at_dst.shape or weight.shape != (*bias.shape, at_src.shape[1]):
        shapes = [tuple(each.shape) for each in (at_src, at_dst, weight, bias)]
        raise ValueError(f"expected two [nodes, d], an [out, d] and an [out], not {shapes}")
    kernel = fused_implementation("map_ends", g.backend, at_src)
    alike = at_src.dtype == at_dst.dtype == weight.dtype == bias.dtype
    if kernel and alike and (result := kernel(g, at_src, at_dst, weight, bias, relu)) is not None:
        return result
    hidden = (gather_src(g, at_src) + gather_dst(g, at_dst)).relu()
    return linear(hidden, weight, bias, relu=relu, backend=g.backend)


def edge_softmax(g: Graph, scores: Tensor) -> Tensor:
    """The softmax of [edges] or [edges, heads] scores over the edges into each node."""
    expect_rows("scores", scores, g.num_edges, "edges")
    scores = as_fraction(scores)
    return implementation("edge_softmax", g.backend, scores)(g, scores)


def pool(g: Graph, h: Tensor, reduce: str = "mean") -> Tensor:
    """The sum, mean or max of [nodes, d] over each graph's nodes: [graphs, d]."""
    expect_rows("h", h, g.num_nodes, "nodes")
    if reduce not in ("sum", "mean", "max"):
        raise ValueError(f"pool takes sum, mean or max, not {reduce}")
    h = as_number(h)
    return implementation("pool", g.backend, h)(g, h, reduce)


def self_attention(g: Graph, terms: Tensor, heads: int, dropout: float = 0.0) -> Tensor:
    """sum_j dropout(softmax_j(q_i . k_j / sqrt(width of a head))) v_j for each head, over the j of i's graph.

    `terms` is [nodes, 3 d]: the queries, keys and values, side by side. The result is [nodes, d].
    """
    expect_rows("terms", terms, g.num_nodes, "nodes")
    if terms.dim() != 2 or heads < 1 or not terms.shape[1] or terms.shape[1] % (3 * heads):
        raise ValueError(f"terms of shape {tuple(terms.shape)} are not 3 x {heads} heads wide")
    if not 0 <= dropout <= 1:
        raise ValueError(f"a rate of dropout lies from 0 to 1, not at {dropout}")
    return implementation("self_attention", g.backend, terms)(g, terms, heads, dropout)
