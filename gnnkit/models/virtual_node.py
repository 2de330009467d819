"""A state for each graph, which every node hears and adds to."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import ModelSettings
from gnnkit.graph import Graph
from gnnkit.nn import MLP, BatchNorm, Dropout


class VirtualNode(nn.Module):
    """Before each layer h_i += v, and then v' = dropout(ReLU(BN(MLP(v + sum_i h_i))))  (Hu et al. 2020).

    The first v is learned, from 0. `widths` are those of the layers' inputs.
    """

    def __init__(self, widths: Sequence[int], settings: ModelSettings) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.zeros(1, widths[0]))
        self.updates = nn.ModuleList(
            MLP(d_in, d_out, hidden=2 * d_out, batch_norm=settings.batch_norm)
            for d_in, d_out in pairwise(widths)
        )
        self.norms = nn.ModuleList(BatchNorm(width) for width in widths[1:] if settings.batch_norm)
        self.dropout = Dropout(settings.dropout)

    def forward(self, g: Graph, h: Tensor, v: Tensor | None, index: int) -> tuple[Tensor, Tensor | None]:
        """The input of layer `index`, and the next layer's v. Outside the layers, v is None."""
        v = self.first.expand(g.num_graphs, -1) if v is None else v
        h = h + v.index_select(0, g.graph_of_node)
        if index == len(self.updates):
            return h, None
        z = self.updates[index](v + ops.pool(g, h, "sum"), g.graph_mask)
        return h, self.dropout(self.norms[index](z, g.graph_mask, "relu") if self.norms else z.relu())
