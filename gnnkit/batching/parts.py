"""A dataset as a run sees it: the chosen inputs, one part of one fold at a time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import msgspec
import numpy as np
import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.inputs import Scalings, is_standardised, numeric_inputs, prepared, training_rows
from gnnkit.batching.links import GivenPairs, PairBatches, TrainingLinks, laid_out
from gnnkit.batching.memory import memory_limit
from gnnkit.batching.samplers.registry import make_sampler
from gnnkit.batching.samplers.sampler import LargeGraph, Sampler
from gnnkit.batching.statistics import Statistics, fit_statistics, pieces_of
from gnnkit.batching.streamed import Streamed
from gnnkit.batching.whole import Resident, Store, WholeGraphs
from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Backend, DataSettings, RunSpec
from gnnkit.data.columns import take
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns, Part, Split
from gnnkit.data.schema import MISSING_CLASS, Level, Schema
from gnnkit.graph import Graph
from gnnkit.plugins.finding import Plugins
from gnnkit.preprocessing.pipeline import Pipeline, Preprocessed


def visible_schema(schema: Schema, settings: DataSettings) -> Schema:
    """Without the stored node inputs that `data.inputs` leaves out."""
    if settings.inputs is None:
        return schema
    stored = [field.name for field in schema.at("node", "input")]
    hidden = set(stored) - {choose(name, stored, "node input") for name in settings.inputs}
    # The types still say which rows a type's fields are of, though the model no longer sees them.
    kept = (
        msgspec.structs.replace(field, role="extra") if is_hidden else field
        for field in schema.fields
        if not (is_hidden := field.level == "node" and field.name in hidden) or field.holds_types
    )
    return msgspec.structs.replace(schema, fields=tuple(kept))


def only_targets_of(graphs: GraphColumns, schema: Schema, split: Split, part: Part) -> GraphColumns:
    """With the targets of all other nodes, or edges, marked as missing."""
    fields = dict(graphs.fields(split.level))
    for field in schema.at(split.level, "target"):
        values = fields[field.name]
        missing, kind = (MISSING_CLASS, np.int64) if field.vocabulary else (np.nan, np.float64)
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
        assert isinstance(source, (WholeGraphs, PairBatches))
        source.use_backend(backend)


class Parts:
    """`fitted` are a trained run's statistics. Without them, inputs are scaled by this training part."""

    def __init__(
        self,
        dataset: Dataset,
        spec: RunSpec,
        device: torch.device,
        fitted: Statistics | None = None,
        plugins: Plugins = (),
    ) -> None:
        self.dataset, self.spec, self.device = dataset, spec, device
        self._scalings: Scalings | None = fitted.inputs if fitted else None
        self._warned: set[str] = set()
        data = spec.settings.data
        self.pipeline = Pipeline(visible_schema(dataset.schema, data), spec.settings, plugins)
        self.preprocessed = Preprocessed(dataset, self.pipeline)
        self.schema = self.pipeline.schema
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
        return self.prepare(self._stored(part))

    def prepare(self, graphs: GraphColumns) -> GraphColumns:
        """From stored values to the network's."""
        data = self.spec.settings.data
        if self._scalings is None and any(
            field.may_have_gaps or is_standardised(field, data) for field in numeric_inputs(self.schema)
        ):
            self.for_training()
        return prepared(graphs, self._scalings or {}, data)

    def for_training(self) -> tuple[BatchSource, Statistics]:
        settings = self.spec.settings.train
        store: Store
        if self.schema.links:
            statistics = self._fit([self._all_graphs])
            return TrainingLinks(self.link_graph, self.members("train"), settings, self.spec.seed), statistics
        if self.streams and not settings.sampler:
            store = streamed = self._streamed("train", self._graphs)
            statistics = self._fit(map(streamed.read, pieces_of(len(store))))
        else:
            graphs = self._stored("train")
            if self.split.level == "graph":
                # From the same pieces whether held or streamed, so that the sums round alike.
                statistics = self._fit(map(partial(take, graphs), pieces_of(len(graphs))))
            else:
                statistics = self._fit([graphs], training_rows(graphs, self.split))
            graphs = self.prepare(graphs)
            if settings.sampler:
                large = LargeGraph(graphs, self.schema, self.members("train"), self.device, settings.backend)
                return make_sampler(large, self.spec.settings, self.spec.seed), statistics
            store = Resident(graphs, self.schema, self.device, settings.backend)
        size, draws = settings.batch_size, settings.batches_per_epoch
        return WholeGraphs(store, size, self.spec.seed, by_size=settings.by_size, draws=draws), statistics

    def for_scoring(self, part: Part) -> BatchSource:
        settings = self.spec.settings.train
        store: Store
        if self.schema.links:
            if part not in self.split.negatives:
                cause = "the training links are in the graph, and have no stored negatives; score val or test"
                raise InputError(f"{self.dataset.name}: {cause}")
            return GivenPairs(self.link_graph, *laid_out(self.split[part], self.split.negatives[part]))
        if self.streams:
            store = self._streamed(part, lambda indices: self._watched(self._graphs(indices)))
        else:
            graphs = self.prepare(self._watched(self._stored(part)))
            store = Resident(graphs, self.schema, self.device, settings.backend)
        return WholeGraphs(store, settings.batch_size)

    @cached_property
    def link_graph(self) -> Graph:
        """All parts of a link dataset share it. It was stored without the held-out links."""
        graphs, backend = self.prepare(self._watched(self._all_graphs)), self.spec.settings.train.backend
        return Resident(graphs, self.schema, self.device, backend).gather(np.zeros(1, np.int64)).graph

    def _stored(self, part: Part) -> GraphColumns:
        members = self.members(part)
        if self.split.level == "graph":
            return self._graphs(members)
        return only_targets_of(self._all_graphs, self.schema, self.split, part)

    def _fit(self, train: Iterable[GraphColumns], rows: Mapping[Level, Array] | None = None) -> Statistics:
        statistics = fit_statistics(self.schema, train, self.spec.settings.data, rows)
        if self._scalings is None:
            self._scalings = statistics.inputs
        return msgspec.structs.replace(statistics, inputs=dict(self._scalings))

    def _watched(self, graphs: GraphColumns) -> GraphColumns:
        """Warns, once for each field, of inputs far outside the training range. A benchmark is as it is."""
        if self.dataset.standard and self.dataset.content_id == self.spec.dataset.content_id:
            return graphs
        for field in numeric_inputs(self.schema):
            fitted = (self._scalings or {}).get(field.key)
            if fitted is None or field.key in self._warned:
                continue
            values = graphs.fields(field.level)[field.name].reshape(-1, field.width)
            for row, column in np.argwhere(fitted.far_outside(values, graphs.fields(field.level)))[:1]:
                self._warned.add(field.key)
                log.warning(
                    "%s: the %s input %r has values far outside the training range, such as %s",
                    *(self.dataset.name, field.level, field.column_name(column)),
                    fitted.beside_range(column, values[row, column]),
                )
        return graphs

    def _streamed(self, part: Part, read: Callable[[Array], GraphColumns]) -> Streamed:
        members, backend = self.members(part), self.spec.settings.train.backend
        dataset = self.preprocessed.dataset
        return Streamed(dataset, members, read, self.prepare, self.schema, self.device, backend)

    @cached_property
    def _all_graphs(self) -> GraphColumns:
        return self._graphs(None)

    def _graphs(self, indices: Array | None) -> GraphColumns:
        return self.preprocessed.read(indices)

    def _bytes_held(self) -> int:
        dataset = self.preprocessed.dataset
        manifest = dataset.manifest
        rows = {"node": manifest.nodes, "edge": manifest.edges, "graph": manifest.graphs}
        derived = set(self.schema.fields) - set(dataset.schema.fields)
        return dataset.nbytes + sum(4 * field.width * rows[field.level] for field in derived)
