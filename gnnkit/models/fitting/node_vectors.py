"""What the networks share that find a vector for each node from one graph's edges alone."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.batching.batch import BatchSource
from gnnkit.core.errors import InputError
from gnnkit.core.progress import track
from gnnkit.core.seeds import stream
from gnnkit.graph import Graph
from gnnkit.models.fitting.one_graph import NodeTable
from gnnkit.models.fitting.probe import Probe
from gnnkit.models.network import Blueprint, Network, Output

MOST_DENSE_NODES = 10_000
_FIRST_DEVIATION = 0.01


class FixedVectors(Network):
    """The vectors are centred, scaled to length 1 and fixed, and the task trains a head on them."""

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        self.vectors = NodeTable(plan.statistics.max_nodes, plan.width)
        self.probe = Probe(plan)

    def embed(self, g: Graph, seed: int) -> Tensor:
        raise NotImplementedError

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        g = next(train.epoch()).graph
        vectors = self.embed(g, seed)
        self.vectors.fill(g, functional.normalize(vectors - vectors.mean(0), dim=1))

    def forward(self, g: Graph) -> Output:
        return self.probe(g, self.vectors(g))


def refuse_large(model: str, plan: Blueprint) -> None:
    if (nodes := plan.statistics.max_nodes) > MOST_DENSE_NODES:
        raise InputError(
            f"{model} needs a matrix of all pairs of nodes, so its limit is {MOST_DENSE_NODES:,} nodes, and "
            f"this graph has {nodes:,}; graph-factorisation and deepwalk need none"
        )


def minimised(
    objective: Callable[[Tensor], Tensor], like: Tensor, seed: int, *, steps: int, rate: float
) -> Tensor:
    """Small random vectors, after Adam's steps on the objective."""
    start = stream(seed, "vectors").standard_normal(like.shape, np.float32) * _FIRST_DEVIATION
    vectors = torch.from_numpy(start).to(like).requires_grad_()
    optimiser = torch.optim.Adam([vectors], rate, fused=True)
    with track("node vectors: step", steps) as progress:
        for _ in range(steps):
            objective(vectors).backward()
            optimiser.step()
            optimiser.zero_grad()
            progress.advance()
    return vectors.detach()
