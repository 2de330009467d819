import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


def _degree_scales(g: Graph, loops: int, dtype: torch.dtype) -> list[Tensor]:
    return [(degree + loops).clamp(min=1).to(dtype).rsqrt() for degree in (g.out_degree, g.in_degree)]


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

    def scales(self, g: Graph, dtype: torch.dtype) -> list[Tensor]:
        return g.derived(_degree_scales, int(self.self_loops), dtype)

    def smooth(self, g: Graph, h: Tensor) -> Tensor:
        if g.estimate is not None:  # a sampler's, with the self loops in it
            return g.estimate(h)
        src_scale, dst_scale = self.scales(g, h.dtype)
        total = ops.propagate(g, h, src_scale=src_scale, dst_scale=dst_scale)
        add = total.addcmul if torch.is_grad_enabled() else total.addcmul_
        return add(h, (src_scale * dst_scale)[:, None]) if self.self_loops else total
