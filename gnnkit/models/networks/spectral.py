from dataclasses import replace

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from gnnkit.batching.batch import BatchSource
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.layers.spectral import USUAL_EIGENVECTORS
from gnnkit.models.fitting.one_graph import NodeTable
from gnnkit.models.network import Blueprint, Output
from gnnkit.models.stack import Stack

MOST_NODES = 10_000


def lowest_eigenvectors(g: Graph, count: int) -> Tensor:
    """Of I - D^-1/2 A D^-1/2 on the undirected graph. An isolated node has eigenvalue 0."""
    src, dst = g.src.cpu().numpy(), g.dst.cpu().numpy()
    laplacian = np.zeros((g.num_nodes, g.num_nodes))
    laplacian[src, dst] = laplacian[dst, src] = -1
    degrees = -laplacian.sum(1)
    laplacian[np.diag_indices(g.num_nodes)] += degrees
    scale = np.maximum(degrees, 1) ** -0.5
    laplacian *= scale
    laplacian *= scale[:, None]
    return torch.from_numpy(linalg.eigh(laplacian.T, subset_by_index=(0, count - 1), overwrite_a=True)[1])


class SpectralCNN(Stack):
    """The stack, with one graph's eigenbasis for its spectral layers.

    The basis is stored, since a repeated eigenvalue leaves its vectors to the solver's choice.
    """

    def __init__(self, plan: Blueprint, *, eigenvectors: Count | None = None) -> None:
        nodes = plan.statistics.max_nodes
        if nodes > MOST_NODES:
            raise InputError(
                f"spectral needs a dense eigenbasis, so its limit is {MOST_NODES:,} nodes, and this graph "
                f"has {nodes:,}; chebnet needs none"
            )
        count = eigenvectors or min(USUAL_EIGENVECTORS, nodes)
        if count > nodes:
            raise InputError(
                f"model.args.eigenvectors is {count:,}, but the graph has only {nodes:,} nodes",
                about="model.args.eigenvectors",
            )
        super().__init__(replace(plan, layer_args={"eigenvectors": count}))
        self.basis = NodeTable(nodes, count)

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        g = next(train.epoch()).graph
        self.basis.fill(g, lowest_eigenvectors(g, self.basis.rows.shape[1]))

    def forward(self, g: Graph) -> Output:
        return super().forward(replace(g, node={**g.node, "eigenbasis": self.basis(g)}))
