"""The structural coefficients that GraphSNN's layers share (Wijesinghe and Wang 2022).

For an edge j -> i whose two closed neighbourhoods share n nodes and m edges:

    omega_ij = m n^lambda / (n (n - 1))
    M_ij = 1 + omega_ij / sum_k omega_ik
    M_ii = sum_j M_ij, which is deg_i + 1, or 0 for an isolated node
"""

from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph

Exponent = Annotated[float, Meta(ge=0)]


def coefficients(g: Graph, lambda_: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """M_ij as [edges], and M_ii as [nodes, 1]."""
    return g.derived(_coefficients, lambda_, dtype)


def _coefficients(g: Graph, lambda_: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    if "overlap" not in g.edge:
        raise InputError(
            "GraphSNN needs the derived feature 'overlap'; add it to data.features", about="data.features"
        )
    nodes, edges = g.edge["overlap"].to(dtype).unbind(1)
    nodes, edges = nodes.clamp(min=2), edges.clamp(min=1)  # padding holds zeros
    log_omega = (edges / (nodes - 1)).log() + (lambda_ - 1) * nodes.log()
    own = g.in_degree + g.in_degree.clamp(max=1)
    return 1 + ops.edge_softmax(g, log_omega), own.to(dtype)[:, None]


def normalised_sum(g: Graph, h: Tensor, gamma: Tensor, lambda_: float) -> Tensor:
    """gamma M'_ii h_i + sum_j M'_ij h_j, where M' = R^-1/2 M R^-1/2 and R is M's row sums plus 1."""
    along, own = coefficients(g, lambda_, h.dtype)
    scale = (2 * own + 1).rsqrt()
    around = ops.propagate(g, h, weight=along, src_scale=scale, dst_scale=scale)
    return around.addcmul(gamma * h, own * scale.square())
