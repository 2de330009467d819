"""From a sampler's name to the sampler."""

import msgspec

from gnnkit.batching.samplers.arguments import sampler_arguments
from gnnkit.batching.samplers.as_gcn import Adaptive
from gnnkit.batching.samplers.cluster_gcn import Clusters
from gnnkit.batching.samplers.fastgcn import FastGCN
from gnnkit.batching.samplers.ladies import Ladies
from gnnkit.batching.samplers.node_wise import NodeWise
from gnnkit.batching.samplers.sampler import LargeGraph, Sampler
from gnnkit.batching.samplers.vr_gcn import VarianceReduced
from gnnkit.core.spec import Settings

_SAMPLERS: dict[str, type[Sampler]] = {
    "node-wise": NodeWise,
    "fastgcn": FastGCN,
    "ladies": Ladies,
    "as-gcn": Adaptive,
    "vr-gcn": VarianceReduced,
    "cluster-gcn": Clusters,
}


def make_sampler(graph: LargeGraph, settings: Settings, seed: int) -> Sampler:
    arguments = msgspec.structs.asdict(sampler_arguments(settings.train))
    return _SAMPLERS[str(settings.train.sampler)](graph, settings, seed, **arguments).to(graph.device)
