from dataclasses import replace

from torch import Tensor, nn

from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.models.stack import Block
from gnnkit.nn import Context, Dropout, Linear
from gnnkit.ops.reference import ACTIVATIONS


class Round(nn.Module):
    def __init__(self, plan: ModelContext, ctx: Context) -> None:
        super().__init__()
        self.ctx, self.norm, self.dropout = ctx, nn.LayerNorm(ctx.d_in), Dropout(ctx.dropout)
        # A map follows even the last layer, so that one keeps all its attention heads.
        self.block = Block(plan.make_layer(replace(ctx.bare(), layers=ctx.layers + 1)), ctx.bare())
        self.linear = Linear(ctx.d_out, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        z, e = self.block(g, self.norm(h), e)
        z = ACTIVATIONS[self.ctx.activation](self.dropout(z))
        return self.dropout(self.linear(z), self.ctx.skip(h)), e


class PreNorm(Headed):
    """Any layer in a Transformer's residual block (Platonov et al. 2023):

        h <- h + dropout(Lin(activation(dropout(layer(LN(h))))))

    The activation also follows the input map, and a layer norm precedes the head.
    """

    accepts_padding = True

    def __init__(self, plan: ModelContext) -> None:
        super().__init__(plan)
        assert plan.layer is not None
        self.activation, self.rounds, d_edge = plan.settings.activation, nn.ModuleList(), self.d_edge
        for index in range(plan.layers):
            ctx = plan.context(plan.width, plan.width, index=index, d_edge=d_edge, edge_types=self.edge_types)
            self.rounds.append(Round(plan, ctx))
            d_edge = plan.width if plan.layer.updates_edges else d_edge
        self.norm = nn.LayerNorm(plan.width)
        self.add_heads(plan, plan.width)

    def forward(self, g: Graph) -> Output:
        h, e = self.encode(g)
        h = ACTIVATIONS[self.activation](h)
        for step in self.rounds:
            h, e = step(g, h, e)
        return self.predict(g, self.norm(h))

    def first_layer(self) -> nn.Module:
        return self.rounds[0]
