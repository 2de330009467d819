"""From a sampler's name to the sampler."""

import msgspec

from gnnkit.batching.samplers.sampler import LargeGraph, Sampler
from gnnkit.core.lazy import LazyTable
from gnnkit.core.spec import Settings
from gnnkit.recipes.sampler_arguments import sampler_arguments

_SAMPLERS: LazyTable[type[Sampler]] = LazyTable(
    {
        "node-wise": "gnnkit.batching.samplers.node_wise:NodeWise",
        "fastgcn": "gnnkit.batching.samplers.fastgcn:FastGCN",
        "ladies": "gnnkit.batching.samplers.ladies:Ladies",
        "as-gcn": "gnnkit.batching.samplers.as_gcn:Adaptive",
        "vr-gcn": "gnnkit.batching.samplers.vr_gcn:VarianceReduced",
        "cluster-gcn": "gnnkit.batching.samplers.cluster_gcn:Clusters",
    }
)


def make_sampler(graph: LargeGraph, settings: Settings, seed: int) -> Sampler:
    arguments = msgspec.structs.asdict(sampler_arguments(settings.train))
    return _SAMPLERS[str(settings.train.sampler)](graph, settings, seed, **arguments).to(graph.device)
