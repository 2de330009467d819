"""What a model would be on a dataset, without training it."""

from dataclasses import dataclass
from typing import Any

import torch

from gnnkit.batching.parts import Parts
from gnnkit.core.spec import Published
from gnnkit.data.dataset import Dataset
from gnnkit.experiment.plan import plan_runs
from gnnkit.plugins.shelf import Shelf
from gnnkit.recipes.catalog import ModelEntry
from gnnkit.recipes.caveats import caveats
from gnnkit.training.model import new_model


@dataclass(frozen=True)
class ModelDescription:
    model: str
    dataset: str
    params: int
    metric: str
    settings: dict[str, object]
    changes: dict[str, object]
    published: Published | None
    caveats: list[str]


def describe_model(model: ModelEntry, dataset: Dataset, **options: Any) -> ModelDescription:
    """`options` are those of `plan_runs`."""
    shelf, cpu = Shelf(), torch.device("cpu")
    spec = plan_runs(model, dataset, shelf=shelf, **options)[0]
    plugins = model.plugins + shelf.plugins
    parts = Parts(dataset, spec, cpu, plugins=plugins)
    built = new_model(spec, parts.schema, parts.for_training()[1], cpu, plugins)
    return ModelDescription(
        spec.model.name,
        dataset.name,
        built.params,
        built.task.metric.name,
        built.settings,
        spec.changes,
        spec.published,
        caveats(spec.settings),
    )
