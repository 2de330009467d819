"""The one training loop. It never receives test data."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from statistics import fmean, median
from typing import Any

import torch
from msgspec.structs import replace

from gnnkit.batching.batch import BatchSource
from gnnkit.core.errors import Diverged, Stopped
from gnnkit.core.progress import clock, log, track
from gnnkit.core.runs import Epoch
from gnnkit.core.spec import RunSpec
from gnnkit.models.network import Network
from gnnkit.training.checkpoint import Position, Tensors, snapshot
from gnnkit.training.divergence import Waypoint, step_seed
from gnnkit.training.engines.eager import EagerEngine
from gnnkit.training.runtime import StopRequest, seed_torch, stopping_between_steps
from gnnkit.training.schedule import Schedule

# Very short epochs are not each saved: saving may take a twentieth of the time.
_WORK_PER_SAVE = 20


class Trainer:
    """Every step draws from its own seed, so `position` and the tensors are all that a resume needs."""

    def __init__(
        self, spec: RunSpec, network: Network, engine: EagerEngine, position: Position, best: Tensors
    ) -> None:
        self.spec, self.network, self.engine = spec, network, engine
        self.position, self.best, self._has_stepped = position, best, False
        self.schedule = Schedule(spec.settings, engine.task.metric, spec.search)
        for epoch in position.history:
            self.schedule.observe(epoch)

    def fit(self, train: BatchSource, val: BatchSource, save: Callable[[], None]) -> None:
        fold = f" fold {self.spec.fold}" if self.spec.folds > 1 else ""
        label = f"{self.spec.model.name} seed {self.spec.seed}{fold}: epoch"
        next_save = 0.0
        with (
            stopping_between_steps() as stop,
            track(label, self.spec.settings.train.epochs, done=self.schedule.epochs) as progress,
        ):
            waypoint = Waypoint(self.engine, train, self.spec.seed, self.position)
            while not self.schedule.stopped_by and not stop.signal_number:
                try:
                    if not self.take_epoch(train, val, stop):
                        break
                except Diverged as error:
                    raise Diverged(f"{error}{self._blame(waypoint, val)}") from error
                progress.advance(status=self._status(), time_left=self._time_left())
                if (started := time.monotonic()) >= next_save:
                    save()
                    waypoint = Waypoint(self.engine, train, self.spec.seed, self.position)
                    next_save = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - started)
            save()
        if stop.signal_number:
            raise Stopped(stop.signal_number, "The run is saved; the same command resumes it.")

    def take_epoch(self, train: BatchSource, val: BatchSource, stop: StopRequest) -> bool:
        """False if it was stopped before its last step."""
        self._train(train, stop)
        if len(self.position.losses) < len(train):
            return False
        self._validate(val)
        return True

    def _train(self, train: BatchSource, stop: StopRequest) -> None:
        """Take the epoch's remaining steps."""
        started, epoch, done = time.perf_counter(), self.schedule.epochs, len(self.position.losses)
        self.engine.start_epoch(self.schedule.rate)
        self.engine.take_auxiliary_sums()  # those of the engine's rehearsals
        losses = []
        for step, batch in enumerate(islice(self.engine.batches(train, epoch), done, None), done):
            seed_torch(step_seed(self.spec.seed, epoch, step), batch.device)
            with self._around_step(batch):
                losses.append(self.engine.step(batch))
            if stop.signal_number:
                break
        # Losses are read once an epoch, so that a GPU is not made to wait at every step.
        self.position.losses += torch.stack(losses).tolist()
        for name, total in self.engine.take_auxiliary_sums().items():
            self.position.auxiliary_sums[name] = self.position.auxiliary_sums.get(name, 0.0) + total
        self.position.seconds += time.perf_counter() - started
        for step, loss in enumerate(self.position.losses, 1):
            if not math.isfinite(loss):
                raise Diverged(f"the loss turned {_name(loss)} at step {step} of epoch {epoch + 1}")

    def _around_step(self, batch: Any) -> AbstractContextManager[None]:
        is_first, self._has_stepped = not self._has_stepped, True
        if not (is_first and batch.device.type == "cpu" and self.spec.model.source_id is None):
            return nullcontext()
        from gnnkit.ops.scout import compiling_ahead

        return compiling_ahead()

    def _validate(self, val: BatchSource) -> None:
        started, position, number = time.perf_counter(), self.position, self.schedule.epochs + 1
        result = self.engine.validate(self.network, val)
        if not math.isfinite(result.loss):
            place = f"after step {len(position.losses)} of epoch {number}"
            raise Diverged(f"the validation loss turned {_name(result.loss)} {place}")
        seconds = position.seconds + time.perf_counter() - started
        auxiliary = {name: total / len(position.losses) for name, total in position.auxiliary_sums.items()}
        epoch = Epoch(
            number, self.schedule.rate, fmean(position.losses), result.loss, result.value, seconds, auxiliary
        )
        if result.balanced is not None:
            epoch = replace(epoch, val_details=result.details, val_balanced=result.balanced)
        self.schedule.observe(epoch)
        position.history.append(epoch)
        position.losses, position.seconds, position.auxiliary_sums = [], 0.0, {}
        if self.schedule.best_epoch == number:
            self.best = snapshot(self.network.state_dict())

    def _blame(self, waypoint: Waypoint, val: BatchSource) -> str:
        rates = [*(epoch.lr for epoch in self.position.history), self.schedule.rate]
        try:
            origin = waypoint.find_origin(rates, val)
        except Exception as error:  # the divergence is still the failure to report
            log.warning("Could not find where the NaN began: %s", error)
            return ""
        return f"; {origin}" if origin else ""

    def _status(self) -> str:
        last = self.position.history[-1]
        losses = f"loss {last.train_loss:.4f}  val loss {last.val_loss:.4f}"
        return f"{losses}  val {self.engine.task.metric.name} {last.val:.4g}  lr {last.lr:.2g}"

    def _time_left(self) -> str:
        recent = self.position.history[1:][-9:]  # the first epoch may have compiled kernels
        if self.schedule.stopped_by or not recent:
            return ""
        pace = median(epoch.seconds for epoch in recent)
        least, most = (clock(pace * epochs) for epochs in self.schedule.epochs_left())
        return most if least == most else f"{least} to {most}"


def _name(loss: float) -> str:
    return "NaN" if math.isnan(loss) else "infinite"
