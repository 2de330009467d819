"""BREC's reliable paired comparison (Wang and Zhang 2024): a fresh network is trained to part two graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.core.errors import RunFailed
from gnnkit.core.seeds import derive_seed, stream
from gnnkit.core.spec import OptimSettings
from gnnkit.data.columns import take
from gnnkit.data.records import Array, GraphColumns
from gnnkit.diagnostics.wl.subject import Subject, relabelled
from gnnkit.graph import Graph
from gnnkit.models.network import Network
from gnnkit.nn.auxiliary import collecting_losses
from gnnkit.training.engines.adam import Adam

THRESHOLD = 72.34  # Hotelling's T^2 at the 5% level, for 16 outputs and 32 copies

_COPIES, _BATCHES, _EPOCHS, _LOW_LOSS = 32, 4, 20, 0.2
_RATE = _DECAY = 1e-4


class Comparison(NamedTuple):
    statistic: float
    control: float  # the same, for a graph against itself

    @property
    def separates(self) -> bool:
        return self.statistic > THRESHOLD and not np.isclose(self.statistic, self.control, atol=1e-6)

    @property
    def is_reliable(self) -> bool:
        return self.control < THRESHOLD


def statistic(differences: Array) -> float:
    """m' pinv(S) m, of the rows' mean and covariance. What float32 cannot resolve in S counts as 0."""
    mean, covariance = differences.mean(0, np.float64), np.cov(differences.T)
    inverse = np.linalg.pinv(covariance, len(mean) * np.finfo(np.float32).eps, hermitian=True)
    return float(mean @ inverse @ mean)


def compare(subject: Subject, graphs: GraphColumns, pair: int, seed: int) -> Comparison:
    """Of graphs 2 `pair` and 2 `pair` + 1. It does not depend on which other pairs are tested."""
    random, both = stream(seed, "relabel", pair), np.array([2 * pair, 2 * pair + 1])
    copies = relabelled(take(graphs, np.tile(both, _COPIES)), random)
    controls = relabelled(take(graphs, np.full(2 * _COPIES, random.choice(both))), random)
    network, *held = subject.set_up(copies, controls, derive_seed(seed, "init", pair), "auto")
    members = np.split(np.arange(2 * _COPIES), _BATCHES)
    tested, control = ([batch.graph for batch in each.gather_each(members)] for each in held)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "dropout", pair))
        _train(network, tested)
        found = [_differences(network, each) for each in (tested, control)]
    if not np.isfinite(found).all():
        raise RunFailed(f"the outputs of {subject.entry.name} on pair {pair} are not finite")
    return Comparison(*map(statistic, found))


def _sides(network: Network, g: Graph) -> tuple[Tensor, Tensor]:
    outputs = network(g).levels["graph"]
    return outputs[0::2], outputs[1::2]


def _train(network: Network, batches: Sequence[Graph]) -> None:
    weights = [each for each in network.parameters() if each.requires_grad]
    optimiser = Adam(weights, set(weights), OptimSettings(lr=_RATE, weight_decay=_DECAY))
    for _ in range(_EPOCHS):
        losses = []
        for g in batches:
            with collecting_losses() as auxiliary:
                loss = functional.cosine_similarity(*_sides(network, g)).relu().mean()
            sum(auxiliary.values(), loss).backward()
            optimiser.step()
            losses.append(loss.item())
        if np.mean(losses) < _LOW_LOSS:
            return


@torch.no_grad()
def _differences(network: Network, batches: Sequence[Graph]) -> Array:
    return torch.cat([torch.sub(*_sides(network.eval(), g)) for g in batches]).numpy()
