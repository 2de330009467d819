"""Takes one optimiser step, and runs a network over a split."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnnkit.batching.batch import Batch, BatchSource
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.core.spec import OptimSettings, Precision
from gnnkit.data.schema import Level
from gnnkit.models.network import Network
from gnnkit.nn.auxiliary import collecting_losses
from gnnkit.tasks.task import Score, Task
from gnnkit.training.engines.adam import Adam
from gnnkit.training.model import Model
from gnnkit.training.precision import products_in
from gnnkit.training.sampled import WithSampler
from gnnkit.training.subnormals import flushing_subnormals


class TrainingPass(NamedTuple):
    loss: Tensor  # the task's and the auxiliary ones together
    auxiliary: dict[str, Tensor]
    outputs: dict[Level, Tensor]


def training_pass(network: Network, task: Task, batch: Batch) -> TrainingPass:
    with collecting_losses() as auxiliary:
        outputs = network(batch.graph).levels
    return TrainingPass(sum(auxiliary.values(), task.loss(outputs, batch.targets)), auxiliary, outputs)


class EagerEngine:
    def __init__(
        self,
        network: Network,
        task: Task,
        settings: OptimSettings,
        precision: Precision = "float32",
        *,
        flushes_subnormals: bool = False,
    ) -> None:
        self.network, self.task, self.settings, self.precision = network, task, settings, precision
        self.parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        decayed = network if settings.decayed == "all" else network.first_layer()
        self.optimiser = Adam(list(self.parameters.values()), set(decayed.parameters()), settings)
        self._is_strict = any(getattr(each, "needs_strict_backward", False) for each in network.modules())
        self._auxiliary_sums: dict[str, Tensor] = {}
        self._arithmetic = flushing_subnormals if flushes_subnormals else nullcontext

    def start_epoch(self, rate: float) -> None:
        self.network.train()
        self.optimiser.rate = rate

    def batches(self, train: BatchSource, epoch: int) -> Iterator[Any]:
        """The epoch's batches, in the form that `step` takes. Each names its `device`."""
        return train.epoch(epoch)

    def step(self, batch: Batch) -> Tensor:
        """The batch's loss, left on the device."""
        with self._arithmetic():
            return self._step(batch)

    def _step(self, batch: Batch) -> Tensor:
        with products_in(self.precision):
            loss, auxiliary, _ = training_pass(self.network, self.task, batch)
            if self.parameters:
                with _strictly_repeatable() if self._is_strict else nullcontext():
                    loss.backward()
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip)
        self.optimiser.step()
        for name, value in auxiliary.items():
            # In place, so that a replay adds to it too. The eager steps before a capture have made it.
            if name not in self._auxiliary_sums:
                self._auxiliary_sums[name] = loss.new_zeros((), dtype=torch.float64)
            self._auxiliary_sums[name].add_(value.detach())
        return loss.detach()

    def take_auxiliary_sums(self) -> dict[str, float]:
        """Of each auxiliary loss, over the steps since the last call. It waits for the device."""
        sums = {name: float(total) for name, total in self._auxiliary_sums.items()}
        for total in self._auxiliary_sums.values():
            total.zero_()
        return sums

    def validate(self, network: Network, val: BatchSource) -> Score:
        """`network` is the run's model, without a sampler that trains beside it."""
        return score(network, self.task, val)

    def optimiser_state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.optimiser.state.get(parameter, {}).items()
        }

    def restore_optimiser(self, stored: Mapping[str, Tensor]) -> None:
        for label, value in stored.items():
            name, _, key = label.rpartition("/")
            # In place, since a captured step goes on using this very memory.
            self.optimiser.state_of(self.parameters[name])[key].copy_(value)


def make_engine(model: Model, train: BatchSource, precision: Precision | None = None) -> EagerEngine:
    network = WithSampler(model.network, train) if isinstance(train, Sampler) else model.network
    spec = model.header.spec
    return EagerEngine(
        network,
        model.task,
        spec.settings.optim,
        precision or spec.settings.train.precision,
        # A plug-in may count on them, as `log(p + 1e-45)` does.
        flushes_subnormals=spec.model.source_id is None and not spec.settings.sources,
    )


@contextmanager
def _strictly_repeatable() -> Iterator[None]:
    """Told only to warn, CUDA's attention passes over the repeatable backward that it has."""
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        yield
        return
    enabled = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=True)


def joined(batches: Sequence[Mapping[Level, Tensor]]) -> dict[Level, Tensor]:
    return {level: torch.cat([each[level] for each in batches]) for level in batches[0]}


@torch.no_grad()
def run_over(network: Network, batches: BatchSource) -> tuple[dict[Level, Tensor], dict[Level, Tensor]]:
    """The outputs and the targets of a whole split, in order."""
    network.eval()
    pairs = [(network(batch.graph).levels, batch.targets) for batch in batches.epoch()]
    outputs, targets = map(joined, zip(*pairs, strict=True))
    return outputs, targets


def score(network: Network, task: Task, batches: BatchSource) -> Score:
    return task.score(*run_over(network, batches))
