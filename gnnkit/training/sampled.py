"""Lets the engine train a sampler's own parameters, with no knowledge of samplers."""

from torch import nn

from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.graph import Graph
from gnnkit.models.network import Network, Output


class WithSampler(Network):
    """The network and its sampler as one thing to optimise. Only the network is the run's model."""

    def __init__(self, network: Network, sampler: Sampler) -> None:
        super().__init__()
        self.network, self.sampler = network, sampler

    def forward(self, g: Graph) -> Output:
        output = self.network(g)
        if (penalty := self.sampler.take_penalty()) is not None:
            self.add_loss("sampler", penalty)
        return output

    def first_layer(self) -> nn.Module:
        return self.network.first_layer()
