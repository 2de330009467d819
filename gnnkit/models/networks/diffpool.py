"""Pools each graph into a fixed number of soft clusters, and goes on with the graph of those."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.core.spec import NonNegative
from gnnkit.graph import Graph
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.nn import BatchNorm, Context, Linear, masked_mean
from gnnkit.ops.reference import ACTIVATIONS
from gnnkit.ops.slots import to_dense

_MOST_CLUSTERS = 1_000
_READOUTS: dict[str, Callable[..., Tensor]] = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}


class ClusterLayer(nn.Module):
    """X' = BN(X + ReLU(Z / |Z|)), with Z = Lin(A X). The norm has a channel for each cluster."""

    def __init__(self, ctx: Context, clusters: int) -> None:
        super().__init__()
        self.linear, self.activation = Linear(ctx.d_in, ctx.d_out), ctx.activation
        self.residual = ctx.residual and ctx.d_in == ctx.d_out
        self.norm = BatchNorm(clusters) if ctx.batch_norm else None

    def forward(self, x: Tensor, links: Tensor, mask: Tensor | None) -> Tensor:
        z = functional.normalize(self.linear((links @ x).flatten(0, 1)), dim=1).unflatten(0, x.shape[:2])
        z = ACTIVATIONS[self.activation](z)
        z = x + z if self.residual else z
        if self.norm is None:
            return z
        graphs, _, width = z.shape
        rows = self.norm(z.mT.flatten(0, 1), None if mask is None else mask.repeat_interleave(width))
        return rows.unflatten(0, (graphs, width)).mT


class DiffPool(ReadsInputs):
    """GraphSage layers, one pooling step, as many layers on the clusters, a linear head (Ying et al. 2018).

        S = softmax(GraphSage(h)),  X = S^T GraphSage(h) / sqrt(clusters),  A' = S^T A S

    There are `ratio` times as many clusters as the largest training graph has nodes. For each graph of
    n nodes, the training loss gains |A - S S^T| / n^2 and the mean entropy of the rows of S.
    """

    def __init__(
        self,
        plan: Blueprint,
        *,
        ratio: Annotated[float, Meta(gt=0, le=1)] = 0.15,
        link_weight: NonNegative = 1.0,
        entropy_weight: NonNegative = 1.0,
    ) -> None:
        super().__init__(plan)
        settings, width = plan.settings, plan.width
        self.clusters = max(int(ratio * plan.statistics.max_nodes), 2)
        if self.clusters > _MOST_CLUSTERS:
            raise InputError(
                f"diffpool takes up to {_MOST_CLUSTERS:,} clusters, and a graph of "
                f"{plan.statistics.max_nodes:,} nodes asks for {self.clusters:,}; lower model.args.ratio",
                about="model.args.ratio",
            )
        self.link_weight, self.entropy_weight, self.readout = link_weight, entropy_weight, settings.readout

        last = settings.last_width or width
        widths = [*[width] * (settings.layers - 1), last]
        *inner, closing = (plan.context(*pair) for pair in pairwise([self.d_node, *widths]))
        self.before = nn.ModuleList(map(plan.make_layer, [*inner, replace(closing, activation="none")]))
        self.embed, self.assign = (
            plan.make_layer(plan.context(last, d_out, size_norm=False, residual=False))
            for d_out in (width, self.clusters)
        )
        self.after = nn.ModuleList(
            ClusterLayer(plan.context(*pair), self.clusters) for pair in pairwise([width, *widths])
        )
        self.head = Linear(last, plan.outputs["graph"])
        for module in self.modules():
            if isinstance(module, Linear):
                nn.init.xavier_uniform_(module.weight, gain=nn.init.calculate_gain("relu"))
                nn.init.zeros_(module.bias)

    def forward(self, g: Graph) -> Output:
        h, _ = self.encode(g)
        for layer in self.before:
            h, _ = layer(g, h, None)
        log_shares = self.assign(g, h, None)[0].log_softmax(1)
        shares = log_shares.exp()
        members = to_dense(g, shares).mT
        x = members @ to_dense(g, self.embed(g, h, None)[0]) / self.clusters**0.5
        links = members @ to_dense(g, ops.propagate(g, shares))
        for layer in self.after:
            x = layer(x, links, g.graph_mask)
        logits = self.head(_READOUTS[self.readout](x, 1))
        if self.training:
            entropy = ops.pool(g, -(shares * log_shares).sum(1, keepdim=True), "mean")
            link_error = _link_error(g, members, links)
            self.add_loss("link", masked_mean(self.link_weight * link_error, g.graph_mask))
            self.add_loss("entropy", masked_mean(self.entropy_weight * entropy, g.graph_mask))
        return Output({"graph": logits})

    def first_layer(self) -> nn.Module:
        return self.before[0]


def _link_error(g: Graph, members: Tensor, links: Tensor) -> Tensor:
    """|A - S S^T|^2 = |A|^2 - 2 trace(S^T A S) + |S^T S|^2, which needs no array of all pairs of nodes."""
    pairs = (g.dst * g.num_nodes + g.src).sort().values
    copies = torch.searchsorted(pairs, pairs, right=True) - torch.searchsorted(pairs, pairs)
    adjacency = links.new_zeros(g.num_graphs).index_add(0, g.graph_of_edge, copies.to(links.dtype))
    squared = (
        adjacency - 2 * links.diagonal(dim1=1, dim2=2).sum(1) + (members @ members.mT).square().sum((1, 2))
    )
    return squared.clamp(min=1e-12).sqrt() / g.node_counts.clamp(min=1).square()
