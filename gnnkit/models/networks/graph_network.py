import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.nn import Dropout, Linear


class Update(nn.Module):
    """Twice (Lin, ReLU) on its joined arguments, then a layer norm."""

    def __init__(self, d_in: int, width: int) -> None:
        super().__init__()
        self.first, self.second, self.norm = Linear(d_in, width), Linear(width, width), nn.LayerNorm(width)

    def forward(self, *parts: Tensor) -> Tensor:
        return self.norm(self.second(self.first(torch.cat(parts, dim=1), relu=True), relu=True))


class GraphNetwork(Headed):
    """States on edges, nodes and the whole graph, in one block that runs `model.layers` times:

        e_ij' = f([e_ij, h_j, h_i, u]),  h_i' = f([sum_j e_ij', h_i, u]),  u' = f([sum e', sum h', u])

    The block reads each node's and edge's encoded inputs beside its state (Battaglia et al. 2018). The head
    reads [h, u].
    """

    accepts_padding = True

    def __init__(self, plan: ModelContext) -> None:
        super().__init__(plan)
        width, self.steps, self.dropout = plan.width, plan.layers, Dropout(plan.dropout)
        self.for_edges = Update(self.d_edge + 6 * width, width)
        self.for_nodes, self.for_graphs = Update(4 * width, width), Update(3 * width, width)
        self.add_heads(plan, 2 * width)

    def forward(self, g: Graph) -> Output:
        x, edge_x = self.encode(g)
        h, e, u = x, x.new_zeros(g.num_edges, x.shape[1]), x.new_zeros(g.num_graphs, x.shape[1])
        for _ in range(self.steps):
            nodes, edges = torch.cat([x, h], dim=1), [e] if edge_x is None else [edge_x, e]
            ends = ops.gather_src(g, nodes), ops.gather_dst(g, nodes)
            e = self.for_edges(*edges, *ends, u.index_select(0, g.graph_of_edge))
            heard = ops.aggregate(g, None, ["sum"], at_edge=e).squeeze(1)
            h = self.dropout(self.for_nodes(heard, nodes, u.index_select(0, g.graph_of_node)))
            u = self.for_graphs(ops.pool(g, heard, "sum"), ops.pool(g, h, "sum"), u)
        return self.predict(g, torch.cat([h, u.index_select(0, g.graph_of_node)], dim=1))
