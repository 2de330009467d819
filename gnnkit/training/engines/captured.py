"""The engine that replays whole steps, from batch assembly to the optimiser, at a few padded sizes."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from gnnkit.batching.batch import Batch, BatchSource
from gnnkit.batching.padded import Padder, Planned, Size
from gnnkit.batching.whole import Resident, WholeGraphs
from gnnkit.data.schema import Level
from gnnkit.models.network import Network
from gnnkit.tasks.task import Score
from gnnkit.training.engines.cuda_graphs import Capturer
from gnnkit.training.engines.dry_run import untouched
from gnnkit.training.engines.eager import EagerEngine, joined
from gnnkit.training.model import Model

T = TypeVar("T")

# The sizes follow from the first epochs' batches, so a resumed run finds the same ones.
_SAMPLED_BATCHES, _MOST_SAMPLED_EPOCHS = 256, 32


def padder_for(batches: WholeGraphs) -> Padder:
    assert isinstance(batches.graphs, Resident)
    epochs = min(math.ceil(_SAMPLED_BATCHES / len(batches)), _MOST_SAMPLED_EPOCHS)
    sample = [members for number in range(epochs) for members in batches.members(number)]
    return Padder(batches.graphs, batches.batch_size, sample)


class Replays(Generic[T]):
    """`work` on a padded batch, captured at each size. A replay's only input is the batch's row."""

    def __init__(self, padder: Padder, work: Callable[[Batch], T], capturer: Capturer) -> None:
        self.padder = padder
        self._captured: dict[Size, tuple[Tensor, Callable[[], T]]] = {}
        for size in reversed(padder.sizes):  # the smaller ones then fit in the largest one's memory
            (only_padding,) = padder.plan([np.zeros(0, np.int64)], size)
            row = only_padding.row.clone()
            self._captured[size] = row, capturer.capture(partial(self._assembled, work, row, size))

    def _assembled(self, work: Callable[[Batch], T], row: Tensor, size: Size) -> T:
        return work(self.padder.assemble(row, size))

    def __call__(self, batch: Planned) -> T:
        """The next replay overwrites the result."""
        assert batch.size is not None
        row, replay = self._captured[batch.size]
        row.copy_(batch.row)
        return replay()


class CapturedEngine(EagerEngine):
    """It serves only the batches that it was built for. One that no size holds runs eagerly."""

    def __init__(self, model: Model, train: WholeGraphs, val: WholeGraphs, capturer: Capturer) -> None:
        settings = model.header.spec.settings
        super().__init__(model.network, model.task, settings.optim, settings.train.precision)
        self._train, self._val = train, val
        for_train, for_val = padder_for(train), padder_for(val)
        device = for_train.store.device
        # A number would be baked into the capture.
        self._rate = torch.full((), settings.optim.lr, dtype=torch.float32, device=device)
        self.optimiser.rate = self._rate
        buffers = list(self.network.buffers())
        with untouched(self, device):
            self.network.train()
            self.steps = Replays(for_train, super().step, capturer)
            self.network.eval()
            with torch.no_grad():
                self.predictions = Replays(for_val, lambda batch: model.network(batch.graph).levels, capturer)
            if any(now is not then for now, then in zip(self.network.buffers(), buffers, strict=True)):
                raise RuntimeError("a step replaces a buffer, where it must change it in place")
        self._val_plan = for_val.plan(val.members(0))
        self._val_targets = joined([batch.targets for batch in val.epoch()])

    def start_epoch(self, rate: float) -> None:
        self.network.train()
        self._rate.fill_(rate)

    def batches(self, train: BatchSource, epoch: int) -> Iterator[Planned]:
        assert train is self._train
        return iter(self.steps.padder.plan(self._train.members(epoch)))

    def step(self, batch: Batch | Planned) -> Tensor:
        if isinstance(batch, Batch):
            return super().step(batch)
        if batch.size is None:
            return super().step(self._train.graphs.gather(batch.members))
        return self.steps(batch).clone()

    def validation_outputs(self) -> dict[Level, Tensor]:
        """The sizes were chosen for these very batches, so each has one."""
        return joined(
            [
                {
                    level: rows[: batch.real_rows[level]].clone()
                    for level, rows in self.predictions(batch).items()
                }
                for batch in self._val_plan
            ]
        )

    def validate(self, network: Network, val: BatchSource) -> Score:
        assert network is self.network and val is self._val
        return self.task.score(self.validation_outputs(), self._val_targets)
