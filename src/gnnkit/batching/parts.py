"""A dataset as a run sees it: the chosen inputs, one part of one fold at a time."""

from dataclasses import replace

import msgspec
import numpy as np
import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.statistics import Statistics, fit_statistics
from gnnkit.batching.whole import Resident, WholeGraphs
from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.spec import DataSettings, RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphColumns, Part, Split
from gnnkit.data.schema import MISSING_CLASS, Schema


def visible_schema(schema: Schema, settings: DataSettings) -> Schema:
    """Without the stored node inputs that `data.inputs` leaves out."""
    if settings.inputs is None:
        return schema
    stored = [field.name for field in schema.at("node", "input")]
    hidden = set(stored) - {choose(name, stored, "node input") for name in settings.inputs}
    kept = tuple(field for field in schema.fields if field.level != "node" or field.name not in hidden)
    return msgspec.structs.replace(schema, fields=kept)


def row_normalised(graphs: GraphColumns) -> GraphColumns:
    """With each node's `x` divided by the sum of its magnitudes."""
    x = graphs.node["x"].astype(np.float32)
    sums = np.abs(x).sum(axis=tuple(range(1, x.ndim)), keepdims=True)
    return replace(graphs, node={**graphs.node, "x": x / np.where(sums > 0, sums, 1)})


def only_targets_of(graphs: GraphColumns, schema: Schema, split: Split, part: Part) -> GraphColumns:
    """With the targets of all other nodes, or edges, marked as missing."""
    fields = dict(graphs.fields(split.level))
    for field in schema.at(split.level, "target"):
        values = fields[field.name]
        missing, kind = (MISSING_CLASS, np.int64) if field.vocabulary else (np.nan, np.float32)
        fields[field.name] = np.full(values.shape, missing, kind)
        fields[field.name][split[part]] = values[split[part]]
    return replace(graphs, node=fields) if split.level == "node" else replace(graphs, edge=fields)


class Parts:
    def __init__(self, dataset: Dataset, spec: RunSpec, device: torch.device) -> None:
        self.dataset, self.spec, self.device = dataset, spec, device
        self.schema = visible_schema(dataset.schema, spec.settings.data)
        self.split = dataset.split(spec.fold)

    def read(self, part: Part) -> GraphColumns:
        if not len(self.split[part]):
            raise InputError(f"{self.dataset.name} has nothing in its {part} split", path=self.dataset.path)
        if self.split.level == "graph":
            graphs = self.dataset.read(self.split[part])
        else:
            graphs = only_targets_of(self.dataset.read(), self.schema, self.split, part)
        return row_normalised(graphs) if self.spec.settings.data.row_normalise else graphs

    def for_training(self) -> tuple[BatchSource, Statistics]:
        graphs = self.read("train")
        return self._batches(graphs, self.spec.seed), fit_statistics(self.schema, graphs)

    def for_scoring(self, part: Part) -> BatchSource:
        return self._batches(self.read(part), None)

    def _batches(self, graphs: GraphColumns, seed: int | None) -> BatchSource:
        settings = self.spec.settings.train
        resident = Resident(graphs, self.schema, self.device, settings.backend)
        return WholeGraphs(resident, settings.batch_size, seed, by_size=settings.by_size and seed is not None)
