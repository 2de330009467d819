import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Count, Fraction
from gnnkit.graph import Graph
from gnnkit.models.heads import pair_products
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.nn import Dropout, Linear


class NCN(ReadsInputs):
    """Neural common neighbours (Wang et al. 2024). P is GCN's adjacency, with self loops:

        h = w P Lin(x)
        c_ij = sum over common neighbours k of (h_k + M2(h_k))
        logit_ij = Lin(M(beta M2(c_ij) + M(h_i * h_j)))

    Each M is its own (Lin, LayerNorm, dropout, ReLU), and M2 puts (Lin, dropout, ReLU) before one.
    """

    def __init__(
        self,
        plan: Blueprint,
        *,
        state_dropout: Fraction = 0.0,
        decoder_dropout: Fraction = 0.0,
        edge_dropout: Fraction = 0.0,
        outer_maps: Count = 1,
    ) -> None:
        super().__init__(plan)
        width, self.edge_dropout = plan.width, edge_dropout

        def maps(*normed: bool) -> nn.Sequential:
            modules: list[nn.Module] = []
            for has_norm in normed:
                norm = nn.LayerNorm(width) if has_norm else nn.Identity()
                modules += [Linear(width, width), norm, Dropout(decoder_dropout), nn.ReLU()]
            return nn.Sequential(*modules)

        self.embed = nn.Sequential(Linear(self.d_node, width), Dropout(plan.settings.dropout))
        self.state_dropout = Dropout(state_dropout)
        self.w, self.beta = nn.Parameter(torch.randn(())), nn.Parameter(torch.ones(()))
        self.of_neighbour, self.of_sum, self.of_product = maps(False, True), maps(False, True), maps(True)
        self.outer, self.last = maps(*[True] * outer_maps), Linear(width, 1)

    def forward(self, g: Graph) -> Output:
        h = self.embed(self.encode(g)[0])
        src_scale, dst_scale = ((degree + 1).to(h.dtype).rsqrt() for degree in (g.out_degree, g.in_degree))
        h = (
            ops.propagate(g, h, src_scale=src_scale, dst_scale=dst_scale)
            + h * (src_scale * dst_scale)[:, None]
        )
        h = self.w * self.state_dropout(h)
        joined = self.beta * self.of_sum(self._common(g, h)) + self.of_product(pair_products(g, h))
        return Output({"link": self.last(self.outer(joined))})

    def _common(self, g: Graph, h: Tensor) -> Tensor:
        assert g.pairs is not None
        rows, shared = ops.common_neighbours(g, g.pairs)
        if self.training and self.edge_dropout:  # a neighbour counts if both of its edges stay
            kept = torch.rand(len(rows), device=g.device) < (1 - self.edge_dropout) ** 2
            rows, shared = rows[kept], shared[kept]
        nodes, place = shared.unique(return_inverse=True)
        states = h.index_select(0, nodes)
        terms = (states + self.of_neighbour(states)).index_select(0, place)
        return terms.new_zeros(len(g.pairs), h.shape[1]).index_add(0, rows, terms)

    def first_layer(self) -> nn.Module:
        return self.embed
