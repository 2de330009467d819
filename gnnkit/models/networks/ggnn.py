from torch import nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.nn import Dropout, Linear


class GGNN(Headed):
    """h_i <- GRU(sum_j W h_j, h_i), `model.layers` times with the same weights (Li et al. 2016).

    With edge features, each type of edge has its own W. The type is the first categorical input.
    """

    accepts_padding = True

    def __init__(self, plan: ModelContext) -> None:
        super().__init__(plan)
        self.edges, self.typed, self.types = None, None, 1  # the types choose matrices, and need no embedding
        if plan.settings.edge_features:
            self.typed = next((each for each in plan.schema.at("edge", "input") if each.vocabulary), None)
            if self.typed is None or self.typed.vocabulary is None:
                cause = "ggnn needs edge types, and these edge features are numbers; mpnn takes those"
                raise InputError(cause, about="model.edge_features")
            self.types = len(self.typed.vocabulary[0])
        self.steps, self.dropout = plan.layers, Dropout(plan.dropout)
        self.message = Linear(plan.width, self.types * plan.width, bias=False)
        self.gru = nn.GRUCell(plan.width, plan.width)
        self.add_heads(plan, plan.width)

    def forward(self, g: Graph) -> Output:
        h, _ = self.encode(g)
        for _ in range(self.steps):
            sent = self.message(h)
            if self.typed is None:
                heard = ops.propagate(g, sent)
            else:
                rows = (
                    g.src * self.types + g.edge[self.typed.name].reshape(g.num_edges, self.typed.width)[:, 0]
                )
                messages = sent.reshape(-1, h.shape[1]).index_select(0, rows)
                heard = ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1)
            h = self.dropout(self.gru(heard, h))
        return self.predict(g, h)
