import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from gnnkit.features.laplacian import lowest_pairs
from gnnkit.graph import Graph
from gnnkit.models.fitting.node_vectors import FixedVectors, refuse_large
from gnnkit.models.network import Blueprint


class LLE(FixedVectors):
    """Locally linear embedding, in which a node is the mean of its neighbours (Roweis and Saul 2000).

    The columns are the lowest right singular vectors of I - D^-1 A after the first, and then zeros, should
    the graph have too few.
    """

    def __init__(self, plan: Blueprint) -> None:
        refuse_large("lle", plan)
        super().__init__(plan)

    def embed(self, g: Graph, seed: int) -> Tensor:
        (nodes, width), src, dst = self.vectors.rows.shape, g.src.cpu().numpy(), g.dst.cpu().numpy()
        means = sparse.csr_array((1 / np.bincount(dst)[dst], (dst, src)), shape=(nodes, nodes))
        residual = sparse.identity(nodes) - means
        # Dense, since squaring crowds the lowest values together, and an iterative solver would stall.
        _, lowest = lowest_pairs((residual.T @ residual).toarray(), width + 1)
        return functional.pad(torch.from_numpy(lowest[:, 1:]), (0, width + 1 - lowest.shape[1]))
