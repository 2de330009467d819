from torch import Tensor

from gnnkit.core.spec import Count, Fraction
from gnnkit.graph import Graph
from gnnkit.models.network import Blueprint
from gnnkit.models.stack import Stack
from gnnkit.nn import Dropout
from gnnkit.nn.adjacency import smoothing


class APPNP(Stack):
    """A stack that sees no edges gives z0, which personalised PageRank spreads (Gasteiger et al. 2019):

        z <- (1 - teleport) P z + teleport z0,  `hops` times

    P is the symmetric normalisation of A + I. Each hop drops its own `edge_dropout` of P's entries.
    """

    accepts_padding = True

    def __init__(
        self, plan: Blueprint, *, hops: Count = 10, teleport: Fraction = 0.1, edge_dropout: Fraction = 0.0
    ) -> None:
        super().__init__(plan)
        self.hops, self.teleport, self.edge_dropout = hops, teleport, Dropout(edge_dropout)

    def before_head(self, g: Graph, h: Tensor) -> Tensor:
        z, smooth = h, g.derived(smoothing, h.dtype)
        drops = self.training and self.edge_dropout.p
        for _ in range(self.hops):
            kept = self.edge_dropout(h.new_ones(smooth.looped.num_edges)) if drops else None
            z = (1 - self.teleport) * smooth(z, kept) + self.teleport * h
        return z
