"""Self-attention graph pooling (Lee et al. 2019).

Pooled-away nodes are masked rather than removed, so every shape is known before the scores are.
"""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.models.flat_inputs import FlatInputs
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.nn import BatchNorm, Dropout, Linear


class SubgraphGCN(nn.Module):
    """Kipf's layer, with self loops, on the subgraph that the `kept` nodes induce."""

    def __init__(self, d_in: int, d_out: int) -> None:
        super().__init__()
        self.linear = Linear(d_in, d_out, bias=False)
        self.bias = nn.Parameter(torch.zeros(d_out))
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, g: Graph, h: Tensor, kept: Tensor) -> Tensor:
        u, present = self.linear(h), kept.to(h.dtype)[:, None]
        scale = present * (1 + ops.propagate(g, present)).rsqrt()
        around = ops.propagate(g, u, src_scale=scale, dst_scale=scale)
        return around.addcmul(scale.square(), u) + self.bias


def top_share(g: Graph, scores: Tensor, kept: Tensor, ratio: float) -> Tensor:
    """Marks the ceil(ratio n) best of each graph's n kept nodes. A tie goes to the earlier node."""
    by_score = scores.detach().masked_fill(~kept, -torch.inf).argsort(descending=True, stable=True)
    order = by_score[g.graph_of_node[by_score].argsort(stable=True)]
    rank = torch.arange(g.num_nodes, device=g.device) - g.node_ptr[g.graph_of_node]
    sizes = ops.pool(g, kept.double()[:, None], "sum").squeeze(1)
    wanted = ratio * sizes * (1 - 1e-12)  # 0.28 * 25 is a little over 7
    return torch.empty_like(kept).scatter(0, order, rank < wanted[g.graph_of_node])


def max_and_mean(g: Graph, h: Tensor, kept: Tensor) -> Tensor:
    dropped = ~kept[:, None]
    sizes = ops.pool(g, kept.to(h.dtype)[:, None], "sum").clamp(min=1)
    highest = ops.pool(g, h.masked_fill(dropped, -torch.inf), "max")
    return torch.cat([highest, ops.pool(g, h.masked_fill(dropped, 0), "sum") / sizes], dim=1)


class SAGPool(Network):
    """To pool: score the nodes by s = GCN(h), keep the best `ratio` of them, and set h <- h tanh(s).

    The hierarchical form pools after each GCN layer and adds the [max, mean] readouts. The global form
    pools once, on the concatenated outputs of all layers.

    Two options depart from the published network. For small h a block is quadratic in h, so the later
    ones start with no signal; batch norm after each GCN layer restores it. And where a score is negative,
    the gradient that asks for more of a node lowers its rank; `open_gates` starts every score near 1.
    """

    accepts_padding = True

    def __init__(
        self,
        plan: Blueprint,
        *,
        form: Literal["hierarchical", "global"] = "hierarchical",
        ratio: Annotated[float, Meta(gt=0, le=1)] = 0.5,
        open_gates: bool = False,
    ) -> None:
        super().__init__()
        settings, width = plan.settings, plan.width
        self.pools_once, self.ratio = form == "global", ratio
        self.inputs = FlatInputs(plan.schema, settings.input_dropout)
        widths = [self.inputs.width, *[width] * settings.layers]
        self.layers = nn.ModuleList(SubgraphGCN(*pair) for pair in pairwise(widths))
        self.norms = nn.ModuleList(BatchNorm(width) for _ in self.layers if settings.batch_norm)
        pooled = [settings.layers * width] if self.pools_once else widths[1:]
        scorers = [SubgraphGCN(each, 1) for each in pooled]
        self.scorers = nn.ModuleList(scorers)
        if open_gates:
            for scorer in scorers:
                nn.init.xavier_uniform_(scorer.linear.weight, gain=0.1)
                nn.init.ones_(scorer.bias)
        self.head = nn.Sequential(
            Linear(2 * pooled[0], width),
            nn.ReLU(),
            Dropout(settings.dropout),
            Linear(width, max(width // 2, 1)),
            nn.ReLU(),
            Linear(max(width // 2, 1), plan.outputs["graph"]),
        )

    def forward(self, g: Graph) -> Output:
        everyone = torch.ones(g.num_nodes, dtype=torch.bool, device=g.device)
        read = self._global if self.pools_once else self._hierarchical
        return Output({"graph": self.head(read(g, self.inputs(g), everyone))})

    def _hierarchical(self, g: Graph, h: Tensor, kept: Tensor) -> Tensor:
        readouts = []
        for depth, scorer in enumerate(self.scorers):
            h, kept = self._pool(g, self._convolve(depth, g, h, kept), kept, scorer)
            readouts.append(max_and_mean(g, h, kept))
        return torch.stack(readouts).sum(0)

    def _global(self, g: Graph, h: Tensor, kept: Tensor) -> Tensor:
        states = [h := self._convolve(depth, g, h, kept) for depth in range(len(self.layers))]
        return max_and_mean(g, *self._pool(g, torch.cat(states, dim=1), kept, self.scorers[0]))

    def _convolve(self, depth: int, g: Graph, h: Tensor, kept: Tensor) -> Tensor:
        z = self.layers[depth](g, h, kept)
        if not self.norms:
            return z.relu()
        return self.norms[depth](z, kept if g.node_mask is None else kept & g.node_mask, "relu")

    def _pool(self, g: Graph, h: Tensor, kept: Tensor, scorer: nn.Module) -> tuple[Tensor, Tensor]:
        scores = scorer(g, h, kept)
        return h * scores.tanh(), top_share(g, scores.squeeze(1), kept, self.ratio)

    def first_layer(self) -> nn.Module:
        return self.layers[0]
