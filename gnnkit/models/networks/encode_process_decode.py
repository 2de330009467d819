"""PNA's network for algorithmic tasks, which takes any layer and runs deeper on larger graphs."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Activation, Count
from gnnkit.graph import Graph
from gnnkit.models.heads import make_head
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.models.stack import Block
from gnnkit.nn import BatchNorm, Linear, UnsuitableWidth
from gnnkit.nn.set2set import Set2Set
from gnnkit.ops.reference import ACTIVATIONS

_MOST_NODES = 1_000


def _small_linear(d_in: int, d_out: int) -> Linear:
    linear = Linear(d_in, d_out)
    nn.init.xavier_uniform_(linear.weight, gain=1 / d_in)
    nn.init.zeros_(linear.bias)
    return linear


def _sizes(g: Graph) -> Tensor:
    """Padding must not lengthen a loop."""
    return g.node_counts if g.graph_mask is None else g.node_counts * g.graph_mask


class NodeDecoder(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(_small_linear(width, d_out) for d_out in (width, width, outputs))

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        first, second, last = self.maps
        return last(functional.leaky_relu(second(functional.leaky_relu(first(h)))))


class GraphDecoder(nn.Module):
    """Set2Set for as many steps as the graph has nodes, then twice (Lin, ReLU, BN), then Lin."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.readout = Set2Set(width)
        self.maps = nn.ModuleList(_small_linear(d_in, width) for d_in in (2 * width, width))
        self.norms = nn.ModuleList(BatchNorm(width) for _ in self.maps)
        self.last = _small_linear(width, outputs)

    def forward(self, g: Graph, h: Tensor) -> Tensor:
        x = self.readout(g, h, _sizes(g))
        for linear, norm in zip(self.maps, self.norms, strict=True):
            x = norm(linear(x).relu(), g.graph_mask)
        return self.last(x)


class EncodeProcessDecode(ReadsInputs):
    """A graph of n nodes takes n // nodes_per_step steps, and at least one (Corso et al. 2020):

        h <- GRU(input = h, state = layer(h))

    The first step has a layer of its own, and all later ones share a second.
    """

    def __init__(
        self, plan: Blueprint, *, nodes_per_step: Count = 2, output_activation: Activation = "none"
    ) -> None:
        super().__init__(plan)
        width = plan.width
        if plan.statistics.max_nodes > _MOST_NODES:
            raise InputError(
                f"the encode-process-decode network takes graphs of up to {_MOST_NODES:,} nodes, "
                f"and one has {plan.statistics.max_nodes:,}; set model.network=stack",
                about="model.network",
            )
        if self.d_node > width:
            raise UnsuitableWidth(
                f"{self.d_node} inputs do not fit a width of {width}; set model.input_map=true",
                about="model.input_map",
            )
        self.nodes_per_step, self.output_activation = nodes_per_step, output_activation

        # With `layers=3`, neither layer takes itself for the last.
        ctx = plan.context(self.d_node, width, layers=3, d_edge=self.d_edge, edge_types=self.edge_types)
        self.first = Block(plan.make_layer(ctx), ctx)
        ctx = replace(
            ctx, d_in=width, index=1, d_edge=width if self.first.layer.updates_edges else ctx.d_edge
        )
        self.shared = Block(plan.make_layer(ctx), ctx)
        self.gru = nn.GRUCell(width, width)

        self.levels, self.decoders = list(plan.outputs), nn.ModuleList()
        for level, count in plan.outputs.items():
            decoder = {"node": NodeDecoder, "graph": GraphDecoder}.get(level)
            self.decoders.append(
                decoder(width, count) if decoder else make_head("mlp", level, width, count, "sum")
            )

    def forward(self, g: Graph) -> Output:
        x, e = self.encode(g)
        z, e = self.first(g, x, e)
        h = self.gru(functional.pad(x, (0, z.shape[1] - x.shape[1])), z)
        depths = _sizes(g) // self.nodes_per_step
        shallowest, deepest = torch.stack(depths.aminmax()).tolist()
        for step in range(1, deepest):
            going = g if step < shallowest else _masked(g, depths > step)
            z, e = self.shared(going, h, e)
            stepped = self.gru(h, z)
            h = stepped if going.node_mask is None else torch.where(going.node_mask[:, None], stepped, h)
        finish = ACTIVATIONS[self.output_activation]
        decoders = zip(self.levels, self.decoders, strict=True)
        return Output({level: finish(decode(g, h)) for level, decode in decoders})

    def first_layer(self) -> nn.Module:
        return self.first


def _masked(g: Graph, going: Tensor) -> Graph:
    """Graphs that have finished become padding, and so stay out of the batch statistics."""
    return replace(g, graph_mask=going, node_mask=going[g.graph_of_node], edge_mask=going[g.graph_of_edge])
