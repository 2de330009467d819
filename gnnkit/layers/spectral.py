import torch
from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer

USUAL_EIGENVECTORS = 128


class Spectral(Layer):
    """H'_q = sum over p of U diag(theta_pq) U^T H_p  (Bruna et al. 2014).

    U is `g.node["eigenbasis"]`, the lowest eigenvectors of the Laplacian; `models.spectral` supplies it.
    """

    accepts_padding = False  # the basis has a row for each node of its one graph

    def __init__(self, ctx: Context, *, eigenvectors: int = USUAL_EIGENVECTORS) -> None:
        super().__init__()
        # Filters start flat: each frequency has the same map.
        shared = nn.init.xavier_uniform_(torch.empty(ctx.d_in, ctx.d_out))
        self.theta = nn.Parameter(shared.repeat(eigenvectors, 1, 1))

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        basis = g.node["eigenbasis"]
        return basis @ torch.einsum("kp,kpq->kq", basis.T @ h, self.theta), e
