"""PyG under `torch.compile`. The layers of a network share their compiled code."""

from torch import nn

from benchmarks.fusion import in_pyg


class Network(in_pyg.Network):
    def make_layer(self, d_in: int, d_out: int, last: bool) -> nn.Module:
        block = super().make_layer(d_in, d_out, last)
        block.compile(dynamic=True)
        return block


class Training(in_pyg.Training):
    network_class = Network
