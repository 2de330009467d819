"""The core of GatedGCN."""

from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.dense import check_tail, linear, through_tail
from gnnkit.ops.dispatch import expect_rows, fused_implementation
from gnnkit.ops.messages import gated_mean
from gnnkit.ops.reference import TailArguments


def gated_update(
    g: Graph, terms: Tensor, e: Tensor, weight: Tensor, tail: TailArguments | None = None
) -> tuple[Tensor, Tensor]:
    """own + `gated_mean`, whose edge term is e weight^T; and the scores, after `tail` if there is one.

    `terms` is [nodes, 4 d]: own, message, at_src and at_dst, side by side.
    """
    _check(g, terms, e, weight, tail)
    kernel = fused_implementation("gated_update", g.backend, terms)
    if kernel and (result := kernel(g, terms, e, weight, tail)) is not None:
        return result
    own, message, at_src, at_dst = terms.chunk(4, dim=1)
    gated, scores = gated_mean(g, message, at_src, at_dst, linear(e, weight, backend=g.backend))
    return own + gated, scores if tail is None else through_tail(scores, tail, g.backend)


def _check(g: Graph, terms: Tensor, e: Tensor, weight: Tensor, tail: TailArguments | None) -> None:
    expect_rows("terms", terms, g.num_nodes, "nodes")
    expect_rows("e", e, g.num_edges, "edges")
    if weight.dim() != 2 or terms.shape[1:] != (4 * len(weight),) or e.shape[1:] != weight.shape[1:]:
        raise ValueError(
            f"a weight of {weight.shape} does not suit terms of {terms.shape} and an e of {e.shape}"
        )
    if tail is not None:
        check_tail((g.num_edges, len(weight)), tail)
