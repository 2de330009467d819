"""The networks on DGL's layers and loader."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.training.peer import AGGREGATORS, SCALERS, Inputs, PeerNetwork, PeerTraining
from benchmarks.training.peer_parts import gin_mlp, input_map
from gnnkit.core.dgl import import_dgl

dgl = import_dgl()


class GatedGCN(nn.Module):
    """DGL 1.1.3 has no such layer, so this one is written on its fused operations."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(width, width) for _ in range(5))

    def forward(self, graph: Any, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        own, message, from_edge, from_src, from_dst = self.maps
        scores = dgl.ops.u_add_v(graph, from_src(h), from_dst(h)) + from_edge(e)
        gates = scores.sigmoid()
        gated = dgl.ops.u_mul_e_sum(graph, message(h), gates)
        return own(h) + gated / (dgl.ops.copy_e_sum(graph, gates) + 1e-6), scores


class RectifiedSum(nn.Module):
    """GCN+'s layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.bias = nn.Linear(width, width, bias=False), nn.Parameter(torch.zeros(width))

    def forward(self, graph: Any, h: Tensor, e: Tensor) -> Tensor:
        return dgl.ops.copy_e_sum(graph, dgl.ops.u_add_e(graph, self.linear(h), e).relu()) + self.bias


class Network(PeerNetwork):
    @property
    def needs_tail(self) -> bool:
        return self.name != "pna"

    def make_layer(self, d_in: int, d_out: int, last: bool) -> nn.Module:
        from dgl import nn as layers

        heads, delta = 1 if last else 8, float(self.degrees.log1p().mean())
        return {
            "gcn": lambda: layers.GraphConv(d_in, d_out, allow_zero_in_degree=True),
            "gat": lambda: layers.GATConv(d_in, d_out // heads, heads, allow_zero_in_degree=True, bias=False),
            "gin": lambda: layers.GINConv(gin_mlp(d_in), learn_eps=True),
            "gine": lambda: nn.ModuleList(
                [input_map(self.bonds, d_in), layers.GINEConv(gin_mlp(d_in, 2), learn_eps=True)]
            ),
            "gcn_plus": lambda: RectifiedSum(d_in),
            "graphsage": lambda: layers.SAGEConv(d_in, d_out, "pool", norm=nn.functional.normalize),
            "monet": lambda: nn.ModuleList(
                [nn.Linear(2, 2), layers.GMMConv(d_in, d_out, 2, 3, allow_zero_in_degree=True)]
            ),
            "gatedgcn": lambda: GatedGCN(d_in),
            "pna": lambda: layers.PNAConv(
                d_in, d_out, AGGREGATORS, SCALERS, delta, num_towers=5, edge_feat_size=self.d_edge
            ),
        }[self.name]()

    def call_layer(self, layer: Any, graph: Any, h: Tensor, e: Any) -> tuple[Tensor, Any]:
        if self.name == "gatedgcn":
            return layer(graph, h, e)
        if self.name == "gine":
            return layer[1](graph, h, layer[0](e)), e
        if self.name == "monet":
            if "place" not in graph.edata:
                scale = (graph.in_degrees() + 1).rsqrt()
                graph.edata["place"] = torch.stack([scale[end] for end in graph.edges()], dim=1)
            return layer[1](graph, h, layer[0](graph.edata["place"]).tanh()), e
        return (layer(graph, h, e) if self.name in ("pna", "gcn_plus") else layer(graph, h).flatten(1)), e

    def ends(self, graph: Any) -> tuple[Tensor, Tensor]:
        return graph.edges()

    def add_ends(self, graph: Any, at_src: Tensor, at_dst: Tensor) -> Tensor:
        return dgl.ops.u_add_v(graph, at_src, at_dst)

    def pool(self, graph: Any, h: Tensor) -> Tensor:
        return dgl.ops.segment_reduce(graph.batch_num_nodes(), h, self.settings.readout)


class Training(PeerTraining):
    network_class = Network

    def loader(self, graphs: list[Any], size: int, shuffle: bool) -> Iterable[Any]:
        pairs = []
        for edges, x, edge_x, y in graphs:
            graph = dgl.graph(tuple(edges), num_nodes=len(x))
            graph.ndata["x"] = x
            if edge_x is not None:
                graph.edata["x"] = edge_x
            pairs.append((graph, y))
        return dgl.dataloading.GraphDataLoader(pairs, batch_size=size, shuffle=shuffle, collate_fn=_collate)

    def unpack(self, batch: Any) -> Inputs:
        graph, y = batch
        return Inputs(graph, graph.ndata["x"], graph.edata.get("x"), y)


def _collate(pairs: list[tuple[Any, Tensor]]) -> tuple[Any, Tensor]:
    graphs, targets = zip(*pairs, strict=True)
    return dgl.batch(graphs), torch.cat(targets)
