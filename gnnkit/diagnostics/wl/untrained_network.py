"""Which graphs an untrained network tells apart, in float64."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import msgspec
import numpy as np
import torch

from gnnkit.batching.inputs import prepared
from gnnkit.batching.statistics import fit_statistics
from gnnkit.batching.whole import Resident
from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.progress import track
from gnnkit.core.seeds import derive_seed, stream
from gnnkit.core.spec import Settings
from gnnkit.data.columns import edge_ends
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Field, Schema
from gnnkit.features.registry import with_traits
from gnnkit.models.build import Builder
from gnnkit.models.network import Network
from gnnkit.models.registry import network_class
from gnnkit.plugins.shelf import Shelf
from gnnkit.preprocessing.pipeline import Pipeline
from gnnkit.recipes.catalog import ModelEntry, find_model
from gnnkit.recipes.resolve import Recipe

LEAST_LAYERS = 5

_OUTPUTS = 16
_EDGES_AT_ONCE = 8192
_MARGIN = 64  # the tolerance, in units of the largest rounding error that was seen
_MOST_ROUNDING = 1e-8  # of the largest output; a larger change under relabelling is no rounding error


@dataclass(frozen=True)
class Separation:
    classes: Array
    layers: int
    tolerance: float


@dataclass(frozen=True)
class _Unstored:
    """What recipes ask of a dataset, for graphs that belong to no catalogue entry."""

    name: str
    schema: Schema
    graphs: int
    entry: str = ""
    standard: bool = False

    def __len__(self) -> int:
        return self.graphs


def separate(
    model: str, name: str, graphs: GraphColumns, schema: Schema, seed: int, overrides: Mapping[str, Any]
) -> Separation:
    """Graphs are of one class unless their outputs differ by more than relabelling a graph can explain."""
    entry = find_model(model)
    if network_class(entry.ref, entry.plugins).prepare is not Network.prepare:
        raise InputError(f"{entry.name} is fitted to its data before training, so it has no untrained form")
    shelf = Shelf()
    settings = _settings(entry, name, schema, len(graphs), overrides, shelf)
    pipeline = Pipeline(schema, settings, shelf.plugins)
    graphs, shuffled = pipeline(graphs), pipeline(relabelled(graphs, stream(seed, "relabel")))
    schema = with_traits(pipeline.schema, settings.data.features)
    statistics = fit_statistics(schema, [graphs], settings.data)
    graphs, shuffled = (prepared(each, statistics.inputs, settings.data) for each in (graphs, shuffled))
    builder = Builder(entry.ref, settings.model, schema, statistics, {"graph": _OUTPUTS}, entry.plugins)
    width = builder.choose_width()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "init"))
        network = builder.build(width).double().eval()
    outputs, again = (_outputs(network, each, schema) for each in (graphs, shuffled))
    if not np.isfinite([outputs, again]).all():
        raise RunFailed(f"the outputs of {entry.name} on {name} are not finite")
    rounding, largest = np.abs(outputs - again).max(), np.abs(outputs).max()
    if rounding > _MOST_ROUNDING * largest:
        raise InputError(
            f"{entry.name} tells graphs of {name} from relabelled copies, so a count would mislead"
        )
    tolerance = _MARGIN * max(rounding, np.finfo(np.float64).eps * largest)
    return Separation(group_within(outputs, tolerance), settings.model.layers, float(tolerance))


def _settings(
    entry: ModelEntry, name: str, schema: Schema, count: int, overrides: Mapping[str, Any], shelf: Shelf
) -> Settings:
    """The model's default recipe, deepened."""
    target = Field("y", "graph", "target", "float32", (_OUTPUTS,))
    # Two graphs at least, since one alone would be given the recipe of a citation graph.
    dataset = cast(
        Dataset,
        _Unstored(name, msgspec.structs.replace(schema, fields=(*schema.fields, target)), max(count, 2)),
    )
    recipe = Recipe(entry, dataset, shelf=shelf)
    has_depth = "model.layers" not in entry.fixed
    deeper = {"model.layers": max(recipe.settings.model.layers, LEAST_LAYERS)} if has_depth else {}
    resolved = recipe.resolve(deeper | dict(overrides))
    for key in resolved.changes:
        if not key.startswith(("model.", "data.features", "data.transform")) or key.endswith("dropout"):
            raise InputError(f"setting {key} has no effect on wl, which trains nothing")
    if has_depth and resolved.settings.model.layers < LEAST_LAYERS:
        raise InputError(
            f"wl needs model.layers of at least {LEAST_LAYERS}: fewer fall short of 1-WL by depth alone"
        )
    return resolved.settings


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


@torch.no_grad()
def _outputs(network: Network, graphs: GraphColumns, schema: Schema) -> Array:
    held = Resident(graphs, schema, torch.device("cpu"), "torch")
    work = (graphs.edge_offsets + graphs.node_offsets)[:-1] // _EDGES_AT_ONCE
    outputs = []
    with track("wl: graphs", len(graphs)) as progress:
        for members in np.split(np.arange(len(graphs)), 1 + np.flatnonzero(np.diff(work))):
            outputs.append(network(held.gather(members).graph).levels["graph"].numpy())
            progress.advance(len(members))
    return np.vstack(outputs)


def group_within(points: Array, tolerance: float) -> Array:
    """A class for each row. Rows are parted only by a gap wider than `tolerance` in some column."""
    classes = np.zeros(len(points), np.int64)
    for column in points.T:
        order = np.lexsort([column, classes])
        parted = (np.diff(classes[order]) > 0) | (np.diff(column[order]) > tolerance)
        classes[order] = np.concatenate([[0], np.cumsum(parted)])
    return classes
