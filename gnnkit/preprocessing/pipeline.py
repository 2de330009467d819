"""From stored graphs to a run's. Whatever is on nodes comes from the stored edges; then they are rewired."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from gnnkit.core.ids import id_of
from gnnkit.core.progress import log
from gnnkit.core.spec import Settings
from gnnkit.data.columns import record_at
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Level, Schema
from gnnkit.features.registry import (
    computed_features,
    is_users_feature,
    parse_features,
    stored_features,
    with_feature_fields,
)
from gnnkit.plugins.finding import Plugins
from gnnkit.plugins.functions import UsersFunction
from gnnkit.preprocessing.encoding import Encoding
from gnnkit.preprocessing.rewiring import Rewiring
from gnnkit.preprocessing.step import Step
from gnnkit.preprocessing.stored_step import StoredStep


class Pipeline:
    """`stored` is the schema of the graphs that come in, without the inputs that the run leaves out."""

    def __init__(self, stored: Schema, settings: Settings, plugins: Plugins = ()) -> None:
        self._stored, self._features = stored, settings.data.features
        self._inputs = Schema(tuple(field for field in stored.fields if field.role == "input"))
        requests: list[tuple[type[Step], str]] = [
            (Encoding, f) for f in self._features if is_users_feature(f)
        ]
        if settings.data.transform:
            requests.append((Rewiring, settings.data.transform))
        self.steps = [
            kind(UsersFunction.of_run(request, settings.sources, plugins), self._inputs)
            for kind, request in requests
        ]

    @property
    def schema(self) -> Schema:
        """Known once a graph has passed, since only that tells an encoding's width."""
        return with_feature_fields(_extended(self._stored, self.steps), self._features)

    def expect(self, trained: Schema) -> None:
        """Hold the encodings to the widths that a network was trained with."""
        widths = {field.name: field.width for field in trained.at("node")}
        for step in self.steps:
            if isinstance(step, Encoding):
                step.width = widths.get(step.function.name)

    def built_in(self, level: Level) -> list[str]:
        return [each.request for each in parse_features(self._features) if each.field.level == level]

    def __call__(self, graphs: GraphColumns) -> GraphColumns:
        """For graphs of no dataset, so nothing is kept."""
        result = computed_features(graphs, self.built_in("node"))
        for step in self.steps:
            records = (("a graph", record_at(graphs, k, self._inputs)) for k in range(len(graphs)))
            with threadpool_limits(1):
                result = step.applied(result, step.compute(records))
        return computed_features(result, self.built_in("edge"))


class Preprocessed:
    """A dataset's graphs as they leave a pipeline. `dataset` has their sizes, but no built-in features."""

    def __init__(self, stored: Dataset, pipeline: Pipeline) -> None:
        steps = [StoredStep(stored, step) for step in pipeline.steps]
        self.seconds = {each.step.function.request: each.seconds for each in steps}
        self.dataset = _WithSteps(stored, steps) if steps else stored
        rewired = any(isinstance(step, Rewiring) for step in pipeline.steps)
        self._sources = [
            (stored, pipeline.built_in("node")),
            (self.dataset if rewired else stored, pipeline.built_in("edge")),
        ]

    def read(self, indices: Array | None) -> GraphColumns:
        graphs = self.dataset.read(indices)
        for dataset, requests in self._sources:
            graphs = stored_features(dataset, requests, graphs, indices)
        return graphs


class _WithSteps(Dataset):
    def __init__(self, stored: Dataset, steps: list[StoredStep]) -> None:
        super().__init__(stored.path)
        self._stored, self._steps = stored, steps
        self.schema = _extended(stored.schema, [each.step for each in steps])
        self.content_id = id_of([each.id for each in steps])
        self.manifest = msgspec.structs.replace(self.manifest, edges=int(self.edge_counts.sum()))

    @cached_property
    def _sizes(self) -> list[Array]:
        stored, last = self._stored, self._steps[-1]
        if not isinstance(last.step, Rewiring):
            return [stored.node_counts, stored.edge_counts]
        counts, added = [], 0
        for made in map(last.of_shard, range(len(self.shard_ranges))):
            counts.append(made["counts"].astype(np.int64))
            added += int((made["origin"] < 0).sum())
        if not added and sum(each.sum() for each in counts) == stored.manifest.edges:
            log.warning("%s changes no edge of %s.", last.step.function.request, stored.name)
        return [stored.node_counts, np.concatenate(counts)]

    def _shard(self, number: int) -> GraphColumns:
        graphs = self._stored._shard(number)
        for each in self._steps:
            graphs = each.step.applied(graphs, each.of_shard(number))
        return graphs


def _extended(schema: Schema, steps: Sequence[Step]) -> Schema:
    for step in steps:
        schema = step.extended(schema)
    return schema
