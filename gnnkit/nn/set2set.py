"""The readout that attends to a graph's nodes several times over."""

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph


class Set2Set(nn.Module):
    """From q* = 0, repeat (Vinyals et al. 2016):

    q = LSTM(q*);  a = softmax over a graph's nodes of h_i . q;  q* = [q, sum_i a_i h_i]
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(2 * width, width)

    def forward(self, g: Graph, h: Tensor, steps: int | Tensor) -> Tensor:
        """[graphs, 2 * width]. `steps` is one number, or a number for each graph."""
        summary, memory = h.new_zeros(g.num_graphs, 2 * h.shape[1]), None
        for step in range(steps if isinstance(steps, int) else int(steps.max())):
            memory = self.lstm(summary, memory)
            latest = torch.cat([memory[0], _read(g, h, memory[0])], dim=1)
            summary = (
                latest if isinstance(steps, int) else torch.where(steps[:, None] > step, latest, summary)
            )
        return summary


def _read(g: Graph, h: Tensor, query: Tensor) -> Tensor:
    scores = (h * query.index_select(0, g.graph_of_node)).sum(1, keepdim=True)
    weights = (scores - ops.pool(g, scores.detach(), "max").index_select(0, g.graph_of_node)).exp()
    total = ops.pool(g, weights, "sum")
    return ops.pool(g, weights * h, "sum") / torch.where(total > 0, total, 1)
