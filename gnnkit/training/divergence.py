"""Goes back and takes a diverged run's steps again, to see where the NaN began.

The loop reads losses once an epoch, and by then every weight is NaN. Steps repeat bit for bit, so watching
can wait until it is needed, and costs a sound run nothing but a copy of its state at each save.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from gnnkit.batching.batch import Batch, BatchSource
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.core.seeds import derive_seed
from gnnkit.training.checkpoint import Position, snapshot
from gnnkit.training.engines.dry_run import untouched
from gnnkit.training.engines.eager import EagerEngine
from gnnkit.training.non_finite import Origin, find_origin
from gnnkit.training.runtime import seed_torch


def step_seed(seed: int, epoch: int, step: int) -> int:
    return derive_seed(seed, "step", epoch, step)


class Waypoint:
    """The state of training at a position."""

    def __init__(self, engine: EagerEngine, train: BatchSource, seed: int, position: Position) -> None:
        self._engine, self._train, self._seed = engine, train, seed
        self._epoch, self._step = len(position.history), len(position.losses)
        self._weights = snapshot(engine.network.state_dict())
        self._optimiser = snapshot(engine.optimiser_state())
        self._sampler = snapshot(train.state()) if isinstance(train, Sampler) else {}

    def find_origin(self, rates: Sequence[float], val: BatchSource) -> Origin | None:
        """`rates` are those of all epochs, the one that diverged included."""
        engine, sound = self._engine, 0
        for _, _, batch in self._again(rates):
            if not engine.step(batch).isfinite():
                break
            sound += 1
        for taken, (epoch, step, batch) in enumerate(islice(self._again(rates), sound + 1), 1):
            if taken >= sound:  # a gradient that is not finite shows only in the next step's loss
                with untouched(engine, batch.device):
                    origin = find_origin(engine.network, engine.task, self._assembled(epoch, step, batch))
                if origin:
                    return origin
            engine.step(batch)
        engine.network.eval()
        origins = (find_origin(engine.network, engine.task, batch) for batch in val.epoch())
        return next(filter(None, origins), None)

    def _assembled(self, epoch: int, step: int, batch: Any) -> Batch:
        """The captured engine's batches are only planned."""
        return batch if isinstance(batch, Batch) else next(islice(self._train.epoch(epoch), step, None))

    def _again(self, rates: Sequence[float]) -> Iterator[tuple[int, int, Any]]:
        engine = self._engine
        engine.network.load_state_dict(self._weights)
        for state in engine.optimiser_state().values():
            state.zero_()  # as Adam starts it, where the waypoint has none
        engine.restore_optimiser(self._optimiser)
        if isinstance(self._train, Sampler):
            self._train.restore(self._sampler)
        for epoch in range(self._epoch, len(rates)):
            engine.start_epoch(rates[epoch])
            done = self._step if epoch == self._epoch else 0
            for step, batch in enumerate(islice(engine.batches(self._train, epoch), done, None), done):
                seed_torch(step_seed(self._seed, epoch, step), batch.device)
                yield epoch, step, batch
