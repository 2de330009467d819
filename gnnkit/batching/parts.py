"""A dataset as a run sees it: the chosen inputs, one part of one fold at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import msgspec
import numpy as np
import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.memory import memory_limit
from gnnkit.batching.samplers.registry import make_sampler
from gnnkit.batching.samplers.sampler import LargeGraph, Sampler
from gnnkit.batching.statistics import Statistics, fit_statistics, pieces_of
from gnnkit.batching.streamed import Streamed
from gnnkit.batching.whole import Resident, Store, WholeGraphs
from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Backend, DataSettings, RunSpec
from gnnkit.data.columns import take
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns, Part, Split
from gnnkit.data.schema import MISSING_CLASS, Schema
from gnnkit.features.registry import stored_features, with_feature_fields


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


def split_of(dataset: Dataset, spec: RunSpec) -> Split:
    split = dataset.split(spec.fold)
    if spec.protocol == BEST_AVERAGED_EPOCH:
        return Split(np.union1d(split.train, split.val), split.test, split.test, split.level)
    return split


def switch_backend(source: BatchSource, backend: Backend) -> None:
    """For the batches still to come, from a source that `Parts` made."""
    if isinstance(source, Sampler):
        source.graph.backend = backend
    else:
        assert isinstance(source, WholeGraphs)
        source.use_backend(backend)


class Parts:
    def __init__(self, dataset: Dataset, spec: RunSpec, device: torch.device) -> None:
        self.dataset, self.spec, self.device = dataset, spec, device
        data = spec.settings.data
        self.schema = with_feature_fields(visible_schema(dataset.schema, data), data.features)
        self.split = split_of(dataset, spec)
        limit = memory_limit(data.max_memory)
        if device.type == "cuda" and data.max_memory is None:
            limit = min(limit, torch.cuda.get_device_properties(device).total_memory / 2)
        self.streams = self.split.level == "graph" and self._bytes_held() > limit

    def members(self, part: Part) -> Array:
        if not len(self.split[part]):
            raise InputError(f"{self.dataset.name} has nothing in its {part} split", path=self.dataset.path)
        return self.split[part]

    def read(self, part: Part) -> GraphColumns:
        members = self.members(part)
        if self.split.level == "graph":
            return self._graphs(members)
        return only_targets_of(self._all_graphs, self.schema, self.split, part)

    def for_training(self) -> tuple[BatchSource, Statistics]:
        settings = self.spec.settings.train
        if settings.sampler:
            return self._sampled()
        store: Store
        if self.streams:
            store = streamed = self._streamed("train")
            statistics = self._fit(streamed.read, len(store))
        else:
            graphs = self.read("train")
            statistics = self._fit(partial(take, graphs), len(graphs))
            store = Resident(graphs, self.schema, self.device, settings.backend)
        size, draws = settings.batch_size, settings.batches_per_epoch
        return WholeGraphs(store, size, self.spec.seed, by_size=settings.by_size, draws=draws), statistics

    def for_scoring(self, part: Part) -> BatchSource:
        settings = self.spec.settings.train
        if self.streams:
            return WholeGraphs(self._streamed(part), settings.batch_size)
        store = Resident(self.read(part), self.schema, self.device, settings.backend)
        return WholeGraphs(store, settings.batch_size)

    def _sampled(self) -> tuple[BatchSource, Statistics]:
        graph, settings = self.read("train"), self.spec.settings
        large = LargeGraph(graph, self.schema, self.members("train"), self.device, settings.train.backend)
        return make_sampler(large, settings, self.spec.seed), fit_statistics(self.schema, graph)

    def _fit(self, read: Callable[[Array], GraphColumns], count: int) -> Statistics:
        """From the same pieces whether held or streamed, so that the sums round alike."""
        return fit_statistics(self.schema, map(read, pieces_of(count)))

    def _streamed(self, part: Part) -> Streamed:
        backend = self.spec.settings.train.backend
        return Streamed(self.dataset, self.members(part), self._graphs, self.schema, self.device, backend)

    @cached_property
    def _all_graphs(self) -> GraphColumns:
        return self._graphs(None)

    def _graphs(self, indices: Array | None) -> GraphColumns:
        data = self.spec.settings.data
        graphs = stored_features(self.dataset, data.features, self.dataset.read(indices), indices)
        return row_normalised(graphs) if data.row_normalise else graphs

    def _bytes_held(self) -> int:
        manifest = self.dataset.manifest
        rows = {"node": manifest.nodes, "edge": manifest.edges, "graph": manifest.graphs}
        derived = set(self.schema.fields) - set(self.dataset.schema.fields)
        return self.dataset.nbytes + sum(4 * field.width * rows[field.level] for field in derived)
