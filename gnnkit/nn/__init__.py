"""The parts that layers and networks are made of."""

from gnnkit.nn.auxiliary import masked_mean
from gnnkit.nn.layer import Context, Layer, UnsuitableWidth
from gnnkit.nn.modules import MLP, BatchNorm, Dropout, Linear, Tail

__all__ = [
    "MLP",
    "BatchNorm",
    "Context",
    "Dropout",
    "Layer",
    "Linear",
    "Tail",
    "UnsuitableWidth",
    "masked_mean",
]
