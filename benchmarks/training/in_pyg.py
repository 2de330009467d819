"""The networks on PyG's layers and loader."""

import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as layers
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import degree, scatter, to_torch_csr_tensor

from benchmarks.training.peer import AGGREGATORS, SCALERS, Inputs, PeerNetwork, PeerTraining
from benchmarks.training.peer_parts import gin_mlp, input_map

warnings.filterwarnings("ignore", "Sparse ")


class GatedGCN(nn.Module):
    """PyG's ResGatedGraphConv keeps no edge state, so this one is written on its scatter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(width, width) for _ in range(5))

    def forward(self, h: Tensor, edge_index: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        (own, message, from_edge, from_src, from_dst), (src, dst) = self.maps, edge_index
        scores = from_src(h).index_select(0, src) + from_dst(h).index_select(0, dst) + from_edge(e)
        gates = scores.sigmoid()
        gated = scatter(gates * message(h).index_select(0, src), dst, dim_size=len(h))
        return own(h) + gated / (scatter(gates, dst, dim_size=len(h)) + 1e-6), scores


class RectifiedSum(layers.MessagePassing):
    """GCN+'s layer."""

    def __init__(self, width: int) -> None:
        super().__init__("sum")
        self.linear, self.bias = nn.Linear(width, width, bias=False), nn.Parameter(torch.zeros(width))

    def forward(self, h: Tensor, edge_index: Tensor, e: Tensor) -> Tensor:
        return self.propagate(edge_index, x=self.linear(h), e=e) + self.bias

    def message(self, x_j: Tensor, e: Tensor) -> Tensor:
        return (x_j + e).relu()


def _mixture(d_in: int, d_out: int) -> nn.Module:
    layer = layers.GMMConv(d_in, d_out, 2, 3, aggr="add", root_weight=False)
    layer.root = None  # PyG 2.8 reads this attribute, and sets it only when there is a root weight
    return layer


class Network(PeerNetwork):
    def make_layer(self, d_in: int, d_out: int, last: bool) -> nn.Module:
        heads, towers = 1 if last else 8, {"towers": 5, "divide_input": True, "edge_dim": self.d_edge}
        return {
            "gcn": lambda: layers.GCNConv(d_in, d_out, normalize=False),
            "gat": lambda: layers.GATConv(d_in, d_out // heads, heads, add_self_loops=False, bias=False),
            "gin": lambda: layers.GINConv(gin_mlp(d_in), train_eps=True),
            "gine": lambda: nn.ModuleList(
                [input_map(self.bonds, d_in), layers.GINEConv(gin_mlp(d_in, 2), train_eps=True)]
            ),
            "gcn_plus": lambda: RectifiedSum(d_in),
            "graphsage": lambda: layers.SAGEConv(d_in, d_out, "max", normalize=True, project=True),
            "monet": lambda: nn.ModuleList([nn.Linear(2, 2), _mixture(d_in, d_out)]),
            "gatedgcn": lambda: GatedGCN(d_in),
            "pna": lambda: layers.PNAConv(
                d_in, d_out, AGGREGATORS, SCALERS, self.degrees.bincount(), **towers
            ),
        }[self.name]()

    def call_layer(self, layer: Any, graph: Any, h: Tensor, e: Any) -> tuple[Tensor, Any]:
        edges = graph.edge_index
        if self.name == "gatedgcn":
            return layer(h, edges, e)
        if self.name == "gine":
            return layer[1](h, edges, layer[0](e)), e
        if self.name == "gcn_plus":
            return layer(h, edges, e), e
        if self.name == "monet":
            if "place" not in graph:
                graph.place = (degree(edges[1], len(h)) + 1).rsqrt()[edges].T
            return layer[1](h, edges, layer[0](graph.place).tanh()), e
        if self.name == "pna":
            return layer(h, edges, e) * graph.ptr.diff().rsqrt()[graph.batch, None], e
        if self.name == "gat":
            return layer(h, edges), e
        if "adjacency" not in graph:
            graph.adjacency = self._adjacency(edges, h)
        return layer(h, *graph.adjacency), e

    def _adjacency(self, edges: Tensor, h: Tensor) -> tuple[Any, ...]:
        """Once for all layers: a matrix for the CPU's fused product, or edges, which torch can compile."""
        weight = gcn_norm(edges, None, len(h), add_self_loops=False)[1] if self.name == "gcn" else None
        if not h.is_cpu or torch.compiler.is_compiling():
            return (edges,) if weight is None else (edges, weight)
        # The edges are sorted by destination and source already.
        return (to_torch_csr_tensor(edges.flip(0), weight, len(h), is_coalesced=True),)

    def ends(self, graph: Any) -> tuple[Tensor, Tensor]:
        return graph.edge_index.unbind()

    def pool(self, graph: Any, h: Tensor) -> Tensor:
        return scatter(h, graph.batch, dim_size=graph.num_graphs, reduce=self.settings.readout)


class Training(PeerTraining):
    network_class = Network

    def loader(self, graphs: list[Any], size: int, shuffle: bool) -> Iterable[Any]:
        items = [Data(x=x, edge_index=edges, edge_attr=edge_x, y=y) for edges, x, edge_x, y in graphs]
        return DataLoader(items, batch_size=size, shuffle=shuffle)

    def unpack(self, batch: Any) -> Inputs:
        return Inputs(batch, batch.x, batch.edge_attr, batch.y)
