from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.nn import Context, Dropout, Linear, Tail
from gnnkit.nn.adjacency import smoothing


class RankedConvolution(nn.Module):
    """Two unpadded convolutions take each node's list of 1 + `count` rows down to one."""

    def __init__(self, ctx: Context, count: int) -> None:
        super().__init__()
        self.count, self.length, middle = count, (count + 1) // 2 + 1, (ctx.d_in + ctx.d_out) // 2
        self.first = Linear(ctx.d_in * self.length, middle)
        self.second = Linear(middle * (count // 2 + 1), ctx.d_out, bias=False)
        self.dropout, self.tail = Dropout(ctx.dropout), Tail(replace(ctx, dropout=0.0))

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        looped, src_scale, dst_scale = g.derived(smoothing, h.dtype)
        best = ops.largest(looped, ops.gather_src(looped, h * src_scale[:, None]), self.count)
        listed = self.dropout(torch.cat([h[:, :, None], best * dst_scale[:, None, None]], dim=2))
        # One banded matrix takes all the windows at once, which spares a copy of the list for each.
        spare, window = self.count + 1 - self.length, self.first.weight.unflatten(1, (-1, self.length))
        banded = torch.cat([functional.pad(window, (at, spare - at)) for at in range(spare + 1)]).flatten(1)
        inner = ops.linear(listed.flatten(1), banded, self.first.bias.repeat(spare + 1), backend=g.backend)
        return self.tail(g, self.second(self.dropout(inner)))


class LGCN(Headed):
    """Convolutions over each channel's largest values around a node (Gao et al. 2018).

    From h = P Lin(x), each layer lists h_i and the `largest` positive P_ij h_j, convolves the list to
    `growth` channels, normalises those and appends them to h. The head reads P h.
    """

    accepts_padding = True

    def __init__(self, plan: ModelContext, *, largest: Count = 8, growth: Count = 8) -> None:
        super().__init__(plan)
        *widths, last = range(plan.width, plan.width + plan.layers * growth + 1, growth)
        self.start, self.dropout = Linear(self.d_node, plan.width), Dropout(plan.dropout)
        self.rounds = nn.ModuleList(RankedConvolution(plan.context(each, growth), largest) for each in widths)
        self.add_heads(plan, last)

    def forward(self, g: Graph) -> Output:
        h = self.start(self.encode(g)[0])
        smooth = g.derived(smoothing, h.dtype)
        h = smooth(h)
        for step in self.rounds:
            h = torch.cat([h, step(g, h)], dim=1)
        return self.predict(g, smooth(self.dropout(h)))

    def first_layer(self) -> nn.Module:
        return self.start
