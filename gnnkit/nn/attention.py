"""Attention among all the nodes of a graph."""

from torch import Tensor, nn
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.nn.dense import filled_slots, from_dense, to_dense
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
        projected = to_dense(g, self.project(h)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        # A graph with no nodes attends to its empty slots, which keeps the softmax finite.
        visible = filled_slots(g) | (g.node_counts == 0)[:, None]
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, visible[:, None, None], self.dropout if self.training else 0.0
        )
        return self.mix(from_dense(g, attended.transpose(1, 2).flatten(2)))
