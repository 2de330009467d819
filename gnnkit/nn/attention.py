"""Attention among all the nodes of a graph."""

from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.nn.layer import Context, UnsuitableWidth
from gnnkit.nn.modules import Linear

_MOST_NODES = 50_000
_MOST_NODES_WITH_DROPOUT = 1_000  # torch then keeps a weight for each pair of nodes


class SelfAttention(nn.Module):
    """Lin([softmax(Q K^T / sqrt(width of a head)) V for each head]), within each graph."""

    needs_strict_backward = True  # else CUDA passes over the repeatable backward that it has

    def __init__(self, ctx: Context, heads: int, dropout: float) -> None:
        super().__init__()
        width, limit = ctx.d_out, _MOST_NODES_WITH_DROPOUT if dropout else _MOST_NODES
        if ctx.max_nodes > limit:
            remedy = "; set model.args.attention_dropout=0" if ctx.max_nodes <= _MOST_NODES else ""
            raise InputError(
                f"attention {'with dropout ' if dropout else ''}takes graphs of up to {limit:,} nodes, "
                f"and one has {ctx.max_nodes:,}{remedy}"
            )
        UnsuitableWidth.unless_divided(width, heads)
        self.heads, self.dropout = heads, dropout
        self.project, self.mix = Linear(width, 3 * width), Linear(width, width)
        nn.init.xavier_uniform_(self.project.weight)
        nn.init.zeros_(self.project.bias)
        nn.init.zeros_(self.mix.bias)

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        rate = self.dropout if self.training else 0.0
        return self.mix(ops.self_attention(g, self.project(h), self.heads, rate))
