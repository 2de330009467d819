"""Refuses batching settings that cannot work, or would have no effect. It needs no torch."""

from dataclasses import replace

from gnnkit.batching.memory import parse_size
from gnnkit.core.errors import InputError
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import ModelEntry
from gnnkit.recipes.resolve import Resolved


def with_checked_batching(resolved: Resolved, model: ModelEntry, dataset: Dataset) -> Resolved:
    train, data = resolved.settings.train, resolved.settings.data
    if data.max_memory is not None:
        parse_size(data.max_memory)
        if dataset.manifest.split_level != "graph":
            raise InputError(
                f"setting data.max_memory has no effect: {dataset.name} is split by "
                f"{dataset.manifest.split_level}s, so it is held whole; see train.sampler"
            )
    if train.batches_per_epoch and len(dataset) == 1:
        raise InputError(f"setting train.batches_per_epoch has no effect: {dataset.name} is one graph")
    if train.batches_per_epoch and train.by_size:
        raise InputError("train.batches_per_epoch draws graphs of any size, so train.by_size must be false")
    if train.sampler or train.sampler_args:
        raise InputError("train.sampler is not available yet")
    changes = {key: value for key, value in resolved.changes.items() if key != "data.max_memory"}
    return replace(resolved, changes=changes)
