from torch import Tensor

from gnnkit import ops
from gnnkit.core.spec import Count, NonNegative, Positive
from gnnkit.graph import Graph
from gnnkit.models.fitting.node_vectors import FixedVectors, minimised
from gnnkit.models.network import Blueprint


class GraphFactorisation(FixedVectors):
    """Minimises the sum over edges of (1 - y_i . y_j)^2, plus lambda sum_i |y_i|^2  (Ahmed et al. 2013).

    Each direction of an edge counts half.
    """

    def __init__(
        self,
        plan: Blueprint,
        *,
        lambda_: NonNegative = 1.0,
        pretrain_steps: Count = 100,
        pretrain_lr: Positive = 0.01,
    ) -> None:
        super().__init__(plan)
        self.lambda_, self.steps, self.rate = lambda_, pretrain_steps, pretrain_lr

    def objective(self, g: Graph, y: Tensor) -> Tensor:
        products = (ops.gather_src(g, y) * ops.gather_dst(g, y)).sum(1)
        return (1 - products).square().sum() / 2 + self.lambda_ * y.square().sum()

    def embed(self, g: Graph, seed: int) -> Tensor:
        return minimised(
            lambda y: self.objective(g, y), self.vectors.rows, seed, steps=self.steps, rate=self.rate
        )
