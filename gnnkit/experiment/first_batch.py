"""Builds a model, and takes a plug-in through one batch, so that a slip is found before anything trains."""

import warnings
from collections.abc import Hashable

import torch

from gnnkit.batching.batch import Batch, BatchSource
from gnnkit.batching.parts import Parts
from gnnkit.batching.statistics import Statistics
from gnnkit.core.calls import names_code
from gnnkit.core.errors import InputError
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Schema
from gnnkit.plugins.blame import Blame, PluginFailed, at_place
from gnnkit.plugins.finding import Plugins
from gnnkit.tasks.task import ByLevel, Task
from gnnkit.training.engines.eager import training_pass
from gnnkit.training.memory import is_out_of_memory
from gnnkit.training.model import Model, new_model
from gnnkit.training.non_finite import find_origin
from gnnkit.training.runtime import choose_device


class Trials:
    """It keeps a batch of each dataset, so that a grid of settings reads the data once."""

    def __init__(self, gpu: int | None = None, cpu: bool = False) -> None:
        self._device = choose_device(gpu, cpu)
        self._samples: dict[Hashable, tuple[Schema, Statistics, Batch]] = {}
        self._val_targets: dict[Hashable, ByLevel] = {}

    def take(self, spec: RunSpec, dataset: Dataset, plugins: Plugins, *, allow_nan: bool = False) -> None:
        train = spec.settings.train
        # A sampled batch has edges for each layer, so it suits only the model that it was drawn for.
        key: tuple[Hashable, ...] = (
            dataset.content_id,
            spec.settings.data,
            train.backend,
            (train.sampler or dataset.schema.links) and spec.config_id,
        )
        key += train.metric, *spec.settings.sources.values()
        if key not in self._samples:
            parts = Parts(dataset, spec, self._device, plugins=plugins)
            batches, statistics = parts.for_training()
            self._samples[key] = parts.schema, statistics, next(batches.epoch())
            if train.metric and names_code(train.metric):
                self._val_targets[key] = _targets(parts.for_scoring("val"))
        schema, statistics, batch = self._samples[key]
        with torch.random.fork_rng(devices=[]):
            model = new_model(spec, schema, statistics, self._device, plugins)
            _try_task(model.task, batch.targets, self._val_targets.get(key))
            if plugins := tuple(each for each in plugins if each.source_id == spec.model.source_id):
                is_finite = try_batch(model, batch, plugins)
                if not (is_finite or allow_nan):
                    raise _blame_for_nan(model, batch, plugins)

    def take_if_it_fits(self, spec: RunSpec, dataset: Dataset, plugins: Plugins) -> None:
        """For a search, in which settings that diverge or need too much memory only lose."""
        try:
            self.take(spec, dataset, plugins, allow_nan=True)
        except Exception as error:
            if not is_out_of_memory(error):
                raise


def _targets(batches: BatchSource) -> ByLevel:
    targets = [batch.targets for batch in batches.epoch()]
    return {level: torch.cat([each[level] for each in targets]) for level in targets[0]}


@torch.enable_grad()
def _try_task(task: Task, train: ByLevel, val: ByLevel | None) -> None:
    """A user's loss and metric, on random predictions, so that no fault of the network is laid on them."""
    generator = torch.Generator().manual_seed(0)

    def guesses(targets: ByLevel) -> ByLevel:
        shapes = {level: (len(targets[level]), width) for level, width in task.outputs.items()}
        return {
            level: torch.randn(shape, generator=generator).to(targets[level].device).requires_grad_()
            for level, shape in shapes.items()
        }

    try:
        if function := task.own_loss:
            outputs = guesses(train)
            loss = task.loss(outputs, train)
            if not loss.isfinite():
                raise function.refusal(f"returned {loss.item()} for finite predictions and targets")
            try:
                gradients = torch.autograd.grad(loss, list(outputs.values()))
            except RuntimeError as error:
                raise function.refusal(f"cannot be differentiated: {error}") from error
            if not all(each.isfinite().all() for each in gradients):
                raise function.refusal("has a gradient that is not finite")
        if val is not None:
            with torch.no_grad():
                task.score(guesses(val), val)
    except PluginFailed as error:
        raise InputError(str(error)) from error


def try_batch(model: Model, batch: Batch, plugins: Plugins) -> bool:
    """Forward and backward as in training, then forward as in scoring. Says whether training was finite."""
    # The backward pass has no Python lines. In this mode torch warns with those of the forward pass.
    with (
        warnings.catch_warnings(record=True) as warned,
        torch.autograd.set_detect_anomaly(True, check_nan=False),
        torch.enable_grad(),
    ):
        warnings.simplefilter("always")
        try:
            loss = training_pass(model.network, model.task, batch).loss
            if loss.requires_grad:
                loss.backward()
            with torch.no_grad():
                model.network.eval()(batch.graph)
        except PluginFailed as error:
            raise InputError(str(error)) from error
        except (RuntimeError, TypeError, ValueError) as error:
            trace = "".join(str(each.message) for each in warned)
            raise Blame(*plugins).explain(error, trace=trace) from error
    gradients = [each.grad for each in model.network.parameters() if each.grad is not None]
    return all(each.isfinite().all() for each in (loss, *gradients))


def _blame_for_nan(model: Model, batch: Batch, plugins: Plugins) -> InputError:
    model.network.train().zero_grad()
    origin = find_origin(model.network, model.task, batch)
    cause = f"on the first batch, {origin.cause if origin else 'the loss or a gradient is not finite'}"
    return (
        at_place(cause, origin.place)
        if origin and origin.place
        else Blame(*plugins).explain(InputError(cause))
    )
