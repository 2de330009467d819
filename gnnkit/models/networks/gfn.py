from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Count, Natural
from gnnkit.graph import Graph
from gnnkit.models.flat_inputs import FlatInputs
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.nn import BatchNorm, Dropout, Linear

_LOOP_WEIGHT = 1e-8  # it matters only to an isolated node, which keeps its own features


class NormedLinear(nn.Module):
    def __init__(self, d_in: int, d_out: int, batch_norm: bool) -> None:
        super().__init__()
        self.norm = BatchNorm(d_in) if batch_norm else None
        self.linear = Linear(d_in, d_out)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        return self.linear(x if self.norm is None else self.norm(x, mask))


class GFN(Network):
    """The graph feature network (Chen et al. 2019): a set function of fixed structural features.

    Node i starts as [x, deg, one-hot deg, P x, ..., P^hops x] with P = D^-1/2 A D^-1/2. Blocks of
    (BN, Lin, ReLU) follow on each node, then the readout, one more block, BN and Lin.
    """

    accepts_padding = True

    def __init__(self, plan: Blueprint, *, hops: Natural = 3, max_degree: Count = 100) -> None:
        super().__init__()
        settings = plan.settings
        self.hops, self.max_degree, self.readout = hops, max_degree, settings.readout
        self.inputs = FlatInputs(plan.schema, settings.input_dropout)
        widths = [(1 + hops) * self.inputs.width + max_degree + 2, *[plan.width] * settings.layers]
        self.blocks = nn.ModuleList(NormedLinear(*pair, settings.batch_norm) for pair in pairwise(widths))
        self.pooled = NormedLinear(plan.width, plan.width, settings.batch_norm)
        self.dropout = Dropout(settings.dropout)
        self.last = NormedLinear(plan.width, plan.outputs["graph"], settings.batch_norm)

    def features(self, g: Graph) -> Tensor:
        powers = [self.inputs(g)]
        dtype = powers[0].dtype
        degree = g.in_degree.to(dtype)[:, None]
        one_hot = functional.one_hot(g.in_degree.clamp(max=self.max_degree), self.max_degree + 1).to(dtype)
        src_scale, dst_scale = (
            (each.to(dtype) + _LOOP_WEIGHT).rsqrt() for each in (g.out_degree, g.in_degree)
        )
        own = (_LOOP_WEIGHT * src_scale * dst_scale)[:, None]
        for _ in range(self.hops):
            around = ops.propagate(g, powers[-1], src_scale=src_scale, dst_scale=dst_scale)
            powers.append(around.addcmul(own, powers[-1]))
        return torch.cat([powers[0], degree, one_hot, *powers[1:]], dim=1)

    def forward(self, g: Graph) -> Output:
        h = self.features(g)
        for block in self.blocks:
            h = block(h, g.node_mask).relu()
        h = self.pooled(ops.pool(g, h, self.readout), g.graph_mask).relu()
        return Output({"graph": self.last(self.dropout(h), g.graph_mask)})

    def first_layer(self) -> nn.Module:
        return self.blocks[0]
