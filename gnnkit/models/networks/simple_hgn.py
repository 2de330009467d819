from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Count, Fraction, NonNegative
from gnnkit.data.schema import Field
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.models.networks.relational import edge_type_field, edge_types
from gnnkit.models.stack import last_width
from gnnkit.nn import Dropout, Linear
from gnnkit.nn.adjacency import with_self_loops
from gnnkit.ops.reference import ACTIVATIONS


def _looped_types(g: Graph, field: Field, loop: int) -> Tensor:
    """For the edges of `with_self_loops(g)`."""
    places = torch.arange(g.num_edges, device=g.device) + g.dst
    return g.src.new_full((g.num_edges + g.num_nodes,), loop).scatter(0, places, edge_types(g, field))


class _TypedAttention(nn.Module):
    def __init__(self, d_in: int, d_out: int, heads: int, types: int, d_type: int, residual: bool) -> None:
        super().__init__()
        self.linear = Linear(d_in, d_out, bias=False)
        self.skip = Linear(d_in, d_out, bias=False) if residual else None
        self.types, self.of_type = nn.Embedding(types, d_type), Linear(d_type, heads * d_type, bias=False)
        self.for_src, self.for_dst, self.for_type = (
            nn.Parameter(torch.empty(1, heads, width)) for width in (d_out // heads, d_out // heads, d_type)
        )
        for name, weight in self.named_parameters():
            if name != "types.weight":
                nn.init.xavier_normal_(weight, gain=nn.init.calculate_gain("relu"))

    def scores(self, g: Graph, u: Tensor, types: Tensor) -> Tensor:
        """[edges, heads]. A type's term is worked out once, not for each edge."""
        scoring = torch.cat([torch.block_diag(*each[0]) for each in (self.for_src, self.for_dst)])
        at_src, at_dst = ops.linear(u, scoring, backend=g.backend).chunk(2, dim=1)
        by_type = self.of_type(self.types.weight) @ torch.block_diag(*self.for_type[0]).T
        at_edge = ops.lookup(by_type, types, backend=g.backend)
        return ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst) + at_edge


class SimpleHGN(Headed):
    """Attention that also reads each edge's type r, of which a self loop is one (Lv et al. 2021).

        alpha_ij = softmax over j of LeakyReLU(a . [W h_j, W h_i, V r_ij])
        h_i'     = ELU(sum_j alpha_ij W h_j + S h_i)

    `model.width` is that of the input map and of each head. The first layer has no S. Later ones mix in
    a share `carry` of the alpha before. The last has one head, no carry or ELU, and rows of length 1.
    """

    accepts_padding = True

    def __init__(
        self,
        plan: ModelContext,
        *,
        heads: Count = 8,
        slope: NonNegative = 0.05,
        type_width: Count = 64,
        carry: Fraction = 0.05,
    ) -> None:
        super().__init__(plan.without_edge_inputs())
        settings, self.typed = plan.settings, edge_type_field(plan.schema, "simple-hgn")
        if settings.head == "none" and plan.schema.target_kind == "numbers":
            cause = "simple-hgn ends in rows of length 1, so numbers need model.head=linear"
            raise InputError(cause, about="model.head")
        self.loop = len((self.typed.vocabulary or ())[0])
        self.slope, self.carry, self.activation = slope, carry, settings.activation
        self.dropout = Dropout(plan.dropout)
        widths = [self.d_node, *[heads * plan.width] * (plan.layers - 1), last_width(plan)]
        self.layers = nn.ModuleList(
            _TypedAttention(
                *(d_in, d_out, heads if depth < plan.layers else 1, self.loop + 1, type_width),
                residual=settings.residual and depth > 1,
            )
            for depth, (d_in, d_out) in enumerate(pairwise(widths), 1)
        )
        self.add_heads(plan, widths[-1], kinds=("linear", "mlp", "none"))

    def forward(self, g: Graph) -> Output:
        looped, types = g.derived(with_self_loops), g.derived(_looped_types, self.typed, self.loop)
        h, before = self.encode(g)[0], None
        for layer in self.layers:
            assert isinstance(layer, _TypedAttention)
            is_last, u = layer is self.layers[-1], layer.linear(h)
            scores = functional.leaky_relu(layer.scores(looped, u, types), self.slope)
            alpha = self.dropout(ops.edge_softmax(looped, scores))
            if before is not None and not is_last:
                alpha = alpha.lerp(before, self.carry)
            z, before = ops.propagate(looped, u, weight=alpha), alpha.detach()
            z = z if layer.skip is None else z + layer.skip(h)
            h = z if is_last else self.dropout(ACTIVATIONS[self.activation](z))
        return self.predict(g, ops.unit_rows(h, backend=g.backend))

    def first_layer(self) -> nn.Module:
        return self.layers[0]
