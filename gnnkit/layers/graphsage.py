from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Dropout, Layer, Linear, Tail
from gnnkit.nn.adjacency import with_self_loops


class GraphSage(Layer):
    """h_i' = h_i + norms(ReLU(z_i / |z_i|)),  z_i = Lin([h_i, c_i])  (Hamilton et al. 2017).

    c_i is mean_j h_j, or max_j ReLU(Lin(h_j)), or the last state of an LSTM that reads the neighbours in
    the order of their numbers. Dropout acts on the input.

    Without `unit_length` it is PyG's form, h_i' = z_i, and the stack adds its usual tail.
    """

    def __init__(
        self,
        ctx: Context,
        *,
        aggregator: Literal["mean", "max-pool", "lstm"] = "max-pool",
        unit_length: bool = True,
        self_loops: bool = False,
    ) -> None:
        super().__init__()
        self.ctx, self.self_loops, self.owns_tail = ctx, self_loops, unit_length
        self.dropout = Dropout(ctx.dropout if unit_length else 0.0)
        self.pool = Linear(ctx.d_in, ctx.d_in) if aggregator == "max-pool" else None
        self.lstm = nn.LSTM(ctx.d_in, ctx.d_in) if aggregator == "lstm" else None
        self.accepts_padding = self.lstm is None  # a packed sequence keeps its lengths on the host
        self.linear = Linear(2 * ctx.d_in, ctx.d_out)
        self.norms = Tail(replace(ctx, activation="none", dropout=0.0)) if unit_length else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x = self.dropout(h)
        for_own, for_others = self.linear.weight.chunk(2, dim=1)
        z = ops.linear(x, for_own, self.linear.bias, backend=g.backend)
        heard = g.derived(with_self_loops) if self.self_loops else g
        z = ops.linear(self._neighbourhood(heard, x), for_others, z, backend=g.backend)
        if self.norms is None:
            return z, e
        if not self.ctx.gives_logits:
            z = ops.unit_rows(z, self.ctx.activation, backend=g.backend)
        return self.norms(g, z, self.ctx.skip(h)), e

    def _neighbourhood(self, g: Graph, h: Tensor) -> Tensor:
        if self.pool is not None:
            return ops.max_of_rectified(g, self.pool(h, relu=True))
        if self.lstm is None or not g.num_edges:
            return ops.propagate(g, h, reduce="mean")
        edges, step_sizes, rank = g.derived(_reading_order)
        _, (last, _) = self.lstm(PackedSequence(ops.gather_src(g, h).index_select(0, edges), step_sizes))
        return functional.pad(last[0], (0, 0, 0, g.num_nodes - last.shape[1])).index_select(0, rank)


def _reading_order(g: Graph) -> tuple[Tensor, Tensor, Tensor]:
    """As torch packs sequences: every node's first edge, then every second one, by falling degree."""
    rank = g.in_degree.argsort(descending=True, stable=True).argsort()
    step = torch.arange(g.num_edges, device=g.device) - g.in_ptr[g.dst]
    return (step * g.num_nodes + rank[g.dst]).argsort(), step.bincount().cpu(), rank
