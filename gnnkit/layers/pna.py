import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear, Tail, UnsuitableWidth
from gnnkit.nn.edge_table import table_rows

Aggregator = Literal["mean", "max", "min", "std", "sum", "moment3", "moment4", "moment5"]
Scaler = Literal["identity", "amplification", "attenuation"] | float

_EXPONENTS: dict[Scaler, float] = {"identity": 0.0, "amplification": 1.0, "attenuation": -1.0}


def _small_weight(*shape: int, fan_in: int, fan_out: int) -> Tensor:
    """The authors' initial weights: Xavier-uniform with a gain of 1 / fan_in."""
    bound = math.sqrt(6 / (fan_in + fan_out)) / fan_in
    return torch.empty(shape).uniform_(-bound, bound)


class PNA(Layer):
    """Principal neighbourhood aggregation (Corso et al. 2020). Each tower, on its slice of h, computes

        m_ij = Lin([h_j, h_i, e_ij])
        t_i  = Lin([h_i, S_i^a * aggregator(m_ij) for each exponent a and aggregator])

    with S_i = log(deg_i + 1) / delta. Then h_i' = Lin(norms([t_i of all towers])).

    A scaler is a name or an exponent. `divide_input` says in which layers a tower sees only its slice.
    """

    normalises_itself = True
    reads_edge_table = True
    accepts_padding = True

    def __init__(
        self,
        ctx: Context,
        *,
        aggregators: Sequence[Aggregator] = ("mean", "max", "min", "std"),
        scalers: Sequence[Scaler] = ("identity", "amplification", "attenuation"),
        towers: Count = 5,
        divide_input: Literal["all", "after-first", "last", "none"] = "all",
    ) -> None:
        super().__init__()
        self.aggregators = tuple(aggregators)
        self.exponents = tuple(float(_EXPONENTS.get(scaler, scaler)) for scaler in scalers)
        for name, chosen in (("aggregators", self.aggregators), ("scalers", self.exponents)):
            if not chosen or len(set(chosen)) < len(chosen):
                raise InputError(
                    f"model.args.{name} needs at least one entry, and none twice", about=f"model.args.{name}"
                )
        self.divided = {"all": True, "after-first": ctx.index > 0, "last": ctx.is_last, "none": False}[
            divide_input
        ]
        if ctx.d_out % towers or (self.divided and ctx.d_in % towers):
            raise UnsuitableWidth(
                f"{towers} towers do not divide the widths {ctx.d_in} and {ctx.d_out}; "
                "change model.width or model.args.towers",
                about=("model.width", "model.args.towers"),
            )
        self.towers, self.edge_sizes = towers, ctx.edge_sizes
        self.delta = ctx.mean_log_degree or 1.0  # 0 when the training set has no edges

        f, out = ctx.d_in // towers if self.divided else ctx.d_in, ctx.d_out // towers
        message_fans = {"fan_in": 2 * f + ctx.d_edge, "fan_out": f}
        self.from_src = nn.Parameter(_small_weight(towers, f, f, **message_fans))
        self.from_dst = nn.Parameter(_small_weight(towers, f, f, **message_fans))
        self.from_edge = (
            nn.Parameter(_small_weight(towers * f, ctx.d_edge, **message_fans)) if ctx.d_edge else None
        )
        self.message_bias = nn.Parameter(torch.zeros(towers * f))

        scaled = len(scalers), len(aggregators)
        update_fans = {"fan_in": (1 + math.prod(scaled)) * f, "fan_out": out}
        self.from_self = nn.Parameter(_small_weight(towers, f, out, **update_fans))
        self.from_aggregates = nn.Parameter(_small_weight(towers, *scaled, f, out, **update_fans))
        self.update_bias = nn.Parameter(torch.zeros(ctx.d_out))

        self.norms = Tail(replace(ctx, activation="none"))
        self.mix = Linear(ctx.d_out, ctx.d_out)
        nn.init.xavier_uniform_(self.mix.weight, gain=1 / ctx.d_out)
        nn.init.zeros_(self.mix.bias)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x = h if self.divided else h.repeat(1, self.towers)
        # A linear message is a sum of node and edge terms, so no product is taken for each edge's ends.
        from_src = torch.block_diag(*self.from_src.mT) if self.divided else self.from_src.mT.flatten(0, 1)
        at_src = ops.linear(h, from_src, self.message_bias, backend=g.backend)
        at_edge = None
        if e is not None and self.from_edge is not None:
            at_edge = ops.linear(e, self.from_edge, backend=g.backend)
        weights = ops.TowerWeights(self.from_dst, self.from_self, self.from_aggregates, self.update_bias)
        rows = table_rows(g, self.edge_sizes)
        updated = ops.tower_update(
            g, x, at_src, self.aggregators, weights, self._scalers, at_edge=at_edge, edge_rows=rows
        )
        return self.mix(self.norms(g, updated)), e

    def _scalers(self, degree: Tensor) -> Tensor:
        # At degree 0 the aggregates are 0, so any finite scale will do.
        ratio = degree.clamp(min=1).log1p() / self.delta
        return torch.stack([ratio**exponent for exponent in self.exponents], dim=1)
