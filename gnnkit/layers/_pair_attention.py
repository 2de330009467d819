"""GRIT's layer, on a graph that has an edge for every pair of nodes."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Dropout, Linear, Tail, UnsuitableWidth
from gnnkit.nn.feed_forward import FeedForward

_LARGEST_SCORE = 5.0


def signed_root(x: Tensor) -> Tensor:
    """sign(x) sqrt(|x|), with the slope 0 at 0."""
    return x.sign() * torch.where(x == 0, 1.0, x.abs()).sqrt()


class PairAttention(nn.Module):
    """For each head (Ma et al. 2023):

    g_ij = ReLU(signed_root((Q h_i + K h_j) * E1 e_ij) + E2 e_ij)
    z_i  = sum_j softmax_j(clamp(a . g_ij)) (V h_j + U g_ij)

    Then h' = FeedForward(BN(h + Lin(z * (s + t log(1 + degree))))) and e' = BN(e + Lin(g)).
    """

    def __init__(self, ctx: Context, heads: int, attention_dropout: float) -> None:
        super().__init__()
        width, self.ctx, self.heads = ctx.d_out, ctx, heads
        UnsuitableWidth.unless_divided(width, heads)
        self.query, self.from_pair = Linear(width, width), Linear(width, 2 * width)
        self.key, self.value = Linear(width, width, bias=False), Linear(width, width, bias=False)
        # Shaped as published, since Glorot's scale follows from the shape.
        self.score = nn.Parameter(torch.empty(width // heads, heads, 1))
        self.pair_value = nn.Parameter(torch.empty(width // heads, heads, width // heads))
        self.by_degree = nn.Parameter(torch.empty(1, width, 2))
        maps = self.query, self.key, self.value, self.from_pair
        for weight in (*(each.weight for each in maps), self.score, self.pair_value, self.by_degree):
            nn.init.xavier_normal_(weight)
        self.node_mix, self.pair_mix = Linear(width, width), Linear(width, width)
        self.attention_dropout, self.dropout = Dropout(attention_dropout), Dropout(ctx.dropout)
        norms = replace(ctx, activation="none", dropout=0.0)
        self.node_norms, self.pair_norms = Tail(norms), Tail(norms, "edge")
        self.feed_forward = FeedForward(ctx)

    def forward(self, pairs: Graph, h: Tensor, e: Tensor, log_degree: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift = self.from_pair(e).chunk(2, dim=1)
        ends = ops.gather_dst(pairs, self.query(h)) + ops.gather_src(pairs, self.key(h))
        gates = (signed_root(ends * scale) + shift).relu()
        by_head = gates.unflatten(1, (self.heads, -1))
        scores = (by_head * self.score[:, :, 0].T).sum(2).clamp(-_LARGEST_SCORE, _LARGEST_SCORE)
        weights = self.attention_dropout(ops.edge_softmax(pairs, scores))
        gathered = ops.aggregate(pairs, None, ["sum"], at_edge=(weights[:, :, None] * by_head).flatten(1))
        from_pairs = torch.einsum(
            "nhd,dhc->nhc", gathered.reshape(len(h), *by_head.shape[1:]), self.pair_value
        )
        z = ops.propagate(pairs, self.value(h), weight=weights) + from_pairs.flatten(1)
        z = self.dropout(z) * (self.by_degree[..., 0] + self.by_degree[..., 1] * log_degree)
        h = self.node_norms(pairs, self.ctx.join(h, self.node_mix(z)))
        if not self.ctx.is_last:  # no head reads the last pair state
            e = self.pair_norms(pairs, self.ctx.join(e, self.pair_mix(self.dropout(gates))))
        return self.feed_forward(pairs, h), e
