import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.nn import Linear

TOLERANCE = 1e-5


class FixedPoint(Headed):
    """From h = 0, repeat h_i <- sum_j tanh(Lin(tanh(Lin([x_i, x_j, e_ij, h_j]))))  (Scarselli et al. 2009).

    A graph stops once none of its nodes moves by TOLERANCE, or after `most_steps`. Gradients flow through
    every step, and the head reads [x, h].
    """

    accepts_padding = True

    def __init__(self, plan: ModelContext, *, most_steps: Count = 50) -> None:
        super().__init__(plan)
        self.most_steps, hidden = most_steps, 2 * plan.width
        self.from_inputs = Linear(self.d_node, 2 * hidden)
        self.from_edges = Linear(self.d_edge, hidden, bias=False) if self.d_edge else None
        self.from_state, self.to_state = Linear(plan.width, hidden, bias=False), Linear(hidden, plan.width)
        self.add_heads(plan, self.d_node + plan.width)

    def forward(self, g: Graph) -> Output:
        x, e = self.encode(g)
        at_src, at_dst = self.from_inputs(x).chunk(2, dim=1)
        constant = ops.gather_src(g, at_src) + ops.gather_dst(g, at_dst)
        constant = constant if self.from_edges is None else constant + self.from_edges(e)
        h = x.new_zeros(g.num_nodes, self.from_state.in_features)
        moving = torch.ones(g.num_graphs, 1, dtype=torch.bool, device=g.device)
        for _ in range(self.most_steps):
            # A settled graph is held, so that the rest of its batch cannot change its result.
            new = torch.where(moving.index_select(0, g.graph_of_node), self.step(g, constant, h), h)
            h, moving = new, ops.pool(g, (new - h).detach().norm(dim=1, keepdim=True), "max") >= TOLERANCE
            if g.node_mask is None and h.is_cpu and not moving.any():  # a GPU's step must not read values
                break
        return self.predict(g, torch.cat([x, h], dim=1))

    def step(self, g: Graph, constant: Tensor, h: Tensor) -> Tensor:
        messages = self.to_state((constant + ops.gather_src(g, self.from_state(h))).tanh()).tanh()
        return ops.aggregate(g, None, ["sum"], at_edge=messages).squeeze(1)

    def first_layer(self) -> Linear:
        return self.from_inputs
