"""gnnkit's own batches, engine and scoring, as `gnnkit train` uses them."""

import itertools
from collections.abc import Iterator

import torch

from gnnkit.batching.batch import Batch
from gnnkit.batching.parts import Parts
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Split
from gnnkit.models.plugins.fusion import use_fusion
from gnnkit.plugins.finding import Plugins
from gnnkit.training.engines.eager import make_engine, score
from gnnkit.training.model import new_model


class Training:
    def __init__(self, dataset: Dataset, split: Split, spec: RunSpec, plugins: Plugins = ()) -> None:
        parts = Parts(dataset, spec, torch.device("cpu"))
        parts.split, self.streams = split, parts.streams
        (self.train, statistics), self.val = parts.for_training(), parts.for_scoring("val")
        model = new_model(spec, parts.schema, statistics, parts.device, plugins)
        use_fusion(model.network, "kernels")  # of a plug-in; a run would first compare it with plain torch
        self.width = model.header.width
        self.network, self.engine, self.epochs = (
            model.network,
            make_engine(model, self.train),
            itertools.count(),
        )

    def batches(self) -> Iterator[Batch]:
        return self.train.epoch(next(self.epochs))

    def step(self, batch: Batch) -> None:
        self.engine.step(batch)

    def validate(self) -> None:
        score(self.network, self.engine.task, self.val)
