from dataclasses import replace
from itertools import chain, count, islice
from typing import Any, Self

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.batching.batch import BatchSource
from gnnkit.core.progress import track
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Count, Positive
from gnnkit.graph import Graph
from gnnkit.models.fitting.probe import Probe
from gnnkit.models.fitting.random_walks import Walker
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.models.stack import Stack


def walk_loss(z: Tensor, starts: Tensor, near: Tensor, negatives: Tensor) -> Tensor:
    """The mean over pairs (u, v) of -log sigmoid(z_u . z_v) - sum_n log sigmoid(-z_u . z_n)."""
    at_start, at_near, at_negative = (z.index_select(0, nodes) for nodes in (starts, near, negatives))
    together = functional.logsigmoid((at_start * at_near).sum(1))
    return -(together + functional.logsigmoid(-at_start @ at_negative.T).sum(1)).mean()


class UnsupervisedSage(Network):
    """GraphSAGE layers learn to give close unit vectors to nodes on one short walk (Hamilton et al. 2017).

    The layers then stay fixed, and the task trains a head on their vectors.
    """

    def __init__(
        self,
        plan: Blueprint,
        *,
        pretrain_steps: Count = 200,
        pretrain_lr: Positive = 1e-3,
        walk_length: Count = 5,
        negatives: Count = 20,
    ) -> None:
        super().__init__()
        self.steps, self.rate, self.walk_length, self.negatives = (
            pretrain_steps,
            pretrain_lr,
            walk_length,
            negatives,
        )
        headless = msgspec.structs.replace(plan.settings, head="none")
        self.encoder = Stack(replace(plan, settings=headless, outputs={"node": plan.width}))
        self.encoder.requires_grad_(False).eval()
        self.probe = Probe(plan)
        self.edition = object()  # replaced whenever the encoder changes, so that no stale vectors are reused
        self.register_load_state_dict_post_hook(_new_edition)

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        self.encoder.requires_grad_(True).train()
        optimiser = torch.optim.Adam(self.encoder.parameters(), self.rate, fused=True)
        rng = stream(seed, "walks")
        with track("graphsage-unsupervised: step", self.steps) as progress:
            for batch in islice(chain.from_iterable(map(train.epoch, count())), self.steps):
                if batch.graph.num_edges:
                    walk_loss(self._vectors(batch.graph), *self._draw(batch.graph, rng)).backward()
                    optimiser.step()
                    optimiser.zero_grad()
                progress.advance()
        self.encoder.requires_grad_(False).eval()
        _new_edition(self)

    def _draw(self, g: Graph, rng: np.random.Generator) -> list[Tensor]:
        """Every node that has a neighbour, one node of a walk out of each, and the shared negatives."""
        walker = Walker(g, rng)
        starts = np.flatnonzero(walker.degrees)
        walks = walker.walks(starts, 1 + self.walk_length)
        near = walks[np.arange(len(starts)), rng.integers(1, 1 + self.walk_length, len(starts))]
        return [
            torch.from_numpy(each).to(g.device) for each in (starts, near, walker.negatives(self.negatives))
        ]

    def _vectors(self, g: Graph, *cache_key: object) -> Tensor:
        return functional.normalize(self.encoder(g).levels["node"], dim=1)

    def forward(self, g: Graph) -> Output:
        return self.probe(g, g.derived(self._vectors, self.edition, next(self.parameters()).dtype))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self


def _new_edition(network: Any, *_: object) -> None:
    network.edition = object()
