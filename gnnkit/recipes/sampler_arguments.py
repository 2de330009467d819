"""Each sampler's name and `train.sampler_args`."""

from typing import Annotated

from msgspec import Meta, Struct

from gnnkit.core.settings import build
from gnnkit.core.spec import Count, Positive, TrainSettings

# Neighbours drawn for each node, from the output layer down. The last number serves all deeper layers.
Fanouts = Annotated[tuple[Count, ...], Meta(min_length=1)]


class NodeWiseArguments(Struct, frozen=True):
    fanouts: Fanouts = (25, 10)


class VarianceReducedArguments(Struct, frozen=True):
    fanouts: Fanouts = (2,)


class LayerWiseArguments(Struct, frozen=True):
    nodes: Count = 512  # drawn for each layer


class AdaptiveArguments(LayerWiseArguments, frozen=True):
    variance_weight: Positive = 0.5


class ClusterArguments(Struct, frozen=True):
    part_size: Count = 256  # nodes, on average
    parts_per_batch: Count = 4


ARGUMENTS: dict[str, type[Struct]] = {
    "node-wise": NodeWiseArguments,
    "fastgcn": LayerWiseArguments,
    "ladies": LayerWiseArguments,
    "as-gcn": AdaptiveArguments,
    "vr-gcn": VarianceReducedArguments,
    "cluster-gcn": ClusterArguments,
}


def sampler_arguments(settings: TrainSettings) -> Struct:
    return build(ARGUMENTS[str(settings.sampler)], settings.sampler_args, prefix="train.sampler_args.")
