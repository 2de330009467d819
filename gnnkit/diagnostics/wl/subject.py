"""A model as `wl` tests it: its default recipe, deepened, with 16 outputs for each graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import msgspec
import numpy as np
import torch

from gnnkit.batching.inputs import prepared
from gnnkit.batching.statistics import fit_statistics
from gnnkit.batching.whole import Resident
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Backend
from gnnkit.data.columns import edge_ends
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphColumns
from gnnkit.data.schema import Field, Schema
from gnnkit.features.registry import with_traits
from gnnkit.models.build import Builder
from gnnkit.models.network import Network
from gnnkit.models.registry import network_class
from gnnkit.plugins.shelf import Shelf
from gnnkit.preprocessing.pipeline import Pipeline
from gnnkit.recipes.catalog import find_model
from gnnkit.recipes.resolve import Recipe

LEAST_LAYERS = 5

_OUTPUTS = 16


@dataclass(frozen=True)
class _Unstored:
    """What recipes ask of a dataset, for graphs that belong to no catalogue entry."""

    name: str
    schema: Schema
    entry: str = ""
    standard: bool = False

    def __len__(self) -> int:
        return 2  # one graph alone would be given the recipe of a citation graph


class Subject:
    def __init__(
        self, model: str, name: str, schema: Schema, overrides: Mapping[str, Any], *, trains: bool
    ) -> None:
        self.entry = entry = find_model(model)
        if network_class(entry.ref, entry.plugins).prepare is not Network.prepare:
            raise InputError(
                f"{entry.name} is fitted to its data before training, so it has no untrained form"
            )
        target, shelf = Field("y", "graph", "target", "float32", (_OUTPUTS,)), Shelf()
        dataset = _Unstored(name, msgspec.structs.replace(schema, fields=(*schema.fields, target)))
        recipe, has_depth = (
            Recipe(entry, cast(Dataset, dataset), shelf=shelf),
            not entry.fixes("model.layers"),
        )
        deeper = {"model.layers": max(recipe.settings.model.layers, LEAST_LAYERS)} if has_depth else {}
        resolved = recipe.resolve(deeper | dict(overrides))
        for key in resolved.changes:
            is_of_model = key.startswith(("model.", "data.features", "data.transform"))
            if not is_of_model or (key.endswith("dropout") and not trains):
                why = "whose paired test fixes the training" if trains else "which trains nothing"
                raise InputError(f"setting {key} has no effect on wl, {why}")
        self.ref, self.settings = resolved.model.ref, resolved.settings
        if has_depth and self.settings.model.layers < LEAST_LAYERS:
            raise InputError(
                f"wl needs model.layers of at least {LEAST_LAYERS}: fewer fall short of 1-WL by depth alone"
            )
        self._pipeline = Pipeline(schema, self.settings, shelf.plugins)
        self._width: int | None = None

    def set_up(
        self, graphs: GraphColumns, others: GraphColumns, seed: int, backend: Backend
    ) -> tuple[Network, Resident, Resident]:
        """A fresh network, with the statistics of `graphs`, and both sets of graphs as it takes them."""
        graphs, others, data = self._pipeline(graphs), self._pipeline(others), self.settings.data
        schema = with_traits(self._pipeline.schema, data.features)
        statistics, plugins = fit_statistics(schema, [graphs], data), self.entry.plugins
        builder = Builder(self.ref, self.settings.model, schema, statistics, {"graph": _OUTPUTS}, plugins)
        self._width = self._width or builder.choose_width()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = builder.build(self._width)
        first, second = (
            Resident(prepared(each, statistics.inputs, data), schema, torch.device("cpu"), backend)
            for each in (graphs, others)
        )
        return network, first, second


def relabelled(graphs: GraphColumns, rng: np.random.Generator) -> GraphColumns:
    """The same graphs, with each one's nodes in a random order."""
    sizes = np.diff(graphs.node_offsets)
    nodes = np.lexsort([rng.random(sizes.sum()), np.repeat(np.arange(len(graphs)), sizes)])
    src, dst = (np.argsort(nodes)[ends] for ends in edge_ends(graphs))
    edges, first_node = (
        np.lexsort([src, dst]),
        np.repeat(graphs.node_offsets[:-1], np.diff(graphs.edge_offsets)),
    )
    return replace(
        graphs,
        src=(src[edges] - first_node).astype(np.int32),
        dst=(dst[edges] - first_node).astype(np.int32),
        node={name: values[nodes] for name, values in graphs.node.items()},
        edge={name: values[edges] for name, values in graphs.edge.items()},
    )
