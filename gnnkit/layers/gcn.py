from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, Tail
from gnnkit.nn.encoders import StateFactors, narrowed

_VALUES_AT_ONCE = 2**22


def _degree_scales(g: Graph, loops: int, dtype: torch.dtype) -> list[Tensor]:
    return [(degree + loops).clamp(min=1).to(dtype).rsqrt() for degree in (g.out_degree, g.in_degree)]


def _suits_pieces(tail: Tail, g: Graph, h: Tensor) -> bool:
    """The state is large, nothing is kept for a gradient, and all after the sum treats each row alone."""
    if tail.training or torch.is_grad_enabled() or h.numel() <= _VALUES_AT_ONCE:
        return False
    return tail.ctx.d_in == tail.ctx.d_out and not tail.ctx.size_norm and g.node_mask is None


class GCN(Layer):
    """h_i' = b + W sum_j h_j / sqrt(outdeg_j deg_i)  (Kipf and Welling 2017).

    Kipf's own form has `self_loops`; the benchmark's has none.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, self_loops: bool = False) -> None:
        super().__init__()
        self.self_loops = self_loops
        self.linear = Linear(ctx.d_in, ctx.d_out)
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        # The map and the sum commute, so the sum runs over whichever side is narrower.
        if self.linear.out_features < self.linear.in_features:
            return self.smooth(g, ops.linear(h, self.linear.weight, backend=g.backend)) + self.linear.bias, e
        return self.linear(self.smooth(g, h)), e

    def with_tails(
        self, g: Graph, h: Tensor, e: Tensor | None, tails: Sequence[Tail], factors: StateFactors
    ) -> tuple[Tensor, Tensor | None]:
        (tail,) = tails
        if _suits_pieces(tail, g, h):
            # Written over the sums a few rows at a time, so that memory holds two states in place of three.
            state, rows = self.smooth(g, h), max(_VALUES_AT_ONCE // h.shape[1], 1)
            for sums, own in zip(state.split(rows), h.split(rows), strict=True):
                sums.copy_(tail(g, self.linear(sums), tail.ctx.skip(own)))
            return state, e
        x, weight = narrowed(h, self.linear.weight, factors.node)
        if self.self_loops or g.estimate is not None or weight.shape[0] < weight.shape[1]:
            return tail(g, self(g, h, e)[0], tail.ctx.skip(h)), e
        src_scale, dst_scale = self.scales(g, h.dtype)
        after = tail.arguments(g, h.dtype, tail.ctx.skip(h))
        return tail.dropped(g, ops.convolve(g, x, src_scale, dst_scale, weight, self.linear.bias, after)), e

    def scales(self, g: Graph, dtype: torch.dtype) -> list[Tensor]:
        return g.derived(_degree_scales, int(self.self_loops), dtype)

    def smooth(self, g: Graph, h: Tensor) -> Tensor:
        if g.estimate is not None:  # a sampler's, with the self loops in it
            return g.estimate(h)
        src_scale, dst_scale = self.scales(g, h.dtype)
        total = ops.propagate(g, h, src_scale=src_scale, dst_scale=dst_scale)
        add = total.addcmul if torch.is_grad_enabled() else total.addcmul_
        return add(h, (src_scale * dst_scale)[:, None]) if self.self_loops else total
