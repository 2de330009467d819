"""The same layers in PyG, in the network and the loop of `benchmarks.training`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as layers

from benchmarks.training import in_pyg


def _perceptron(d_in: int, d_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(d_in, d_out), nn.ReLU(), nn.Linear(d_out, d_out))


class Own(layers.MessagePassing):
    def __init__(self, d_in: int, d_out: int) -> None:
        super().__init__()
        self.gate, self.mix = nn.Linear(d_in, 1), nn.Linear(2 * d_in, d_out)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.mix(torch.cat([x, self.propagate(edge_index, x=x)], dim=1))

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return self.gate(x_j - x_i).sigmoid() * x_j


class Gate(layers.MessagePassing):
    def __init__(self, d_in: int, d_out: int) -> None:
        super().__init__()
        self.gate, self.out = nn.Linear(2 * d_in, d_in), nn.Linear(d_in, d_out)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.out(self.propagate(edge_index, x=x))

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return self.gate(torch.cat([x_i, x_j], dim=1)).sigmoid() * x_j


class EdgeMLP(layers.MessagePassing):
    def __init__(self, d_in: int, d_out: int) -> None:
        super().__init__()
        self.mlp = _perceptron(2 * d_in, d_out)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return self.mlp(torch.cat([x_i, x_j], dim=1))


class Block(nn.Module):
    """A layer with its tail, so that compiling it fuses the tail too."""

    def __init__(self, layer: nn.Module, width: int) -> None:
        super().__init__()
        self.layer, self.norm = layer, nn.BatchNorm1d(width)

    def forward(self, h: Tensor, *edges: Tensor) -> Tensor:
        return h + self.norm(self.layer(h, *edges)).relu()


class Network(in_pyg.Network):
    needs_tail = False

    def make_layer(self, d_in: int, d_out: int, last: bool) -> nn.Module:
        name, arguments = self.name.rpartition(":")[2], self.settings.args
        if name == "GINEConv":
            layer = layers.GINEConv(_perceptron(d_in, d_out), edge_dim=self.d_edge)
        elif name == "EdgeConv":
            layer = layers.EdgeConv(_perceptron(2 * d_in, d_out))
        else:
            kind = {"Own": Own, "Gate": Gate, "EdgeMLP": EdgeMLP}.get(name) or getattr(layers, name)
            layer = kind(d_in, d_out // arguments.get("heads", 1), **arguments)
        return Block(layer, d_out)

    def call_layer(self, layer: Any, graph: Any, h: Tensor, e: Any) -> tuple[Tensor, Any]:
        return layer(h, graph.edge_index, *([] if e is None else [e])), e


class Training(in_pyg.Training):
    network_class = Network
