import math

import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.core.spec import Count, Positive
from gnnkit.graph import Graph
from gnnkit.models.fitting.node_vectors import FixedVectors, minimised, refuse_large
from gnnkit.models.network import Blueprint


class SNE(FixedVectors):
    """Stochastic neighbour embedding (Hinton and Roweis 2002) minimises sum_i KL(p_i, q_i).

    p_i is uniform over the other ends of i's edges, and q_ij is the softmax over j != i of -|y_i - y_j|^2.
    """

    def __init__(self, plan: Blueprint, *, pretrain_steps: Count = 100, pretrain_lr: Positive = 0.01) -> None:
        refuse_large("sne", plan)
        super().__init__(plan)
        self.steps, self.rate = pretrain_steps, pretrain_lr

    def objective(self, g: Graph, y: Tensor) -> Tensor:
        """Less the entropy of p, which y does not change."""
        g, squares = g.derived(_without_self_loops), y.square().sum(1)
        # Both terms leave out -|y_i|^2, which cancels.
        near = 2 * (y * ops.propagate(g, y, reduce="mean")).sum(1) - ops.propagate(g, squares, reduce="mean")
        everyone = torch.addmm(-squares, y, y.T, alpha=2).fill_diagonal_(-math.inf).logsumexp(1)
        return torch.where(g.in_degree > 0, everyone - near, 0).sum()

    def embed(self, g: Graph, seed: int) -> Tensor:
        return minimised(
            lambda y: self.objective(g, y), self.vectors.rows, seed, steps=self.steps, rate=self.rate
        )


def _without_self_loops(g: Graph) -> Graph:
    kept = g.src != g.dst
    return Graph.from_edges(g.src[kept], g.dst[kept], g.num_nodes, backend=g.backend)
