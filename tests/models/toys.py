"""Tiny datasets, and models built on them the way a run builds them."""

import dataclasses
import functools
import tempfile
from types import SimpleNamespace

import numpy as np
import torch

from gnnkit.batching.parts import Parts
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.experiment.plan import plan_runs
from gnnkit.graph import Graph
from gnnkit.recipes.catalog import find_model, list_models
from gnnkit.training.model import new_model
from tests.data.builders import stored
from tests.models import classic_exemptions

CPU = torch.device("cpu")
TYPES = Field("x", "node", "input", "int64", vocabulary=numbered(6))
NUMBERS = Field("x", "node", "input", "float32", (4,))
BONDS = Field("x", "edge", "input", "int64", vocabulary=numbered(3))

# Every neural model, and the forms of one that run other code.
LINKS_ONLY = {name for name, entry in list_models().items() if entry.levels == ("link",)}  # see tests/links
FORMS = {
    name: (name, {}) for name in list_models() if name not in {*classic_exemptions.NOT_NEURAL, *LINKS_ONLY}
} | {
    "graphsage/mean": ("graphsage", {"model.args.aggregator": "mean"}),
    "graphsage/lstm": ("graphsage", {"model.args.aggregator": "lstm"}),
    "gat/pre-norm": ("gat", {"model.network": "pre-norm"}),
    "gps/gine": ("gps", {"model.args.local": "gine"}),
    "gin/encode-process-decode": ("gin", {"model.network": "encode-process-decode"}),
    "pna/encode-process-decode": ("pna", {"model.network": "encode-process-decode"}),
    "gatedgcn-e/encode-process-decode": ("gatedgcn-e", {"model.network": "encode-process-decode"}),
}
_FOLDER = tempfile.TemporaryDirectory()
_QUICKER = {
    f"model.args.{name}": value
    for name, value in {
        "walks": 4,
        "walk_length": 8,
        "window": 3,
        "pretrain_steps": 3,
        "most_steps": 4,
    }.items()
}


def _record(rng, size, density, node_field, level, label):
    upper = np.triu(rng.random((size, size)) < density, 1) * rng.integers(1, 4, (size, size))
    bonds = upper + upper.T
    src, dst = np.nonzero(bonds)
    x = rng.integers(0, 6, size) if node_field.vocabulary else rng.normal(size=(size, 4)).astype(np.float32)
    fields = {"node": {"x": x}, "edge": {"x": bonds[src, dst] - 1}, "graph": {}}
    fields[level]["y"] = (
        np.array(label) if level == "graph" else rng.integers(0, 3, size if level == "node" else len(src))
    )
    return GraphRecord(size, src, dst, fields["node"], fields["edge"], fields["graph"])


@functools.cache
def toy(node_field=TYPES, level="graph", sizes=(7, 9, 1, 12, 8, 14, 6, 10, 11, 5, 8, 9, 7), density=0.4):
    """A dataset with three random classes. Its last four graphs, or twelve nodes, are held out."""
    rng = np.random.default_rng(0)
    records = [_record(rng, size, density, node_field, level, k % 3) for k, size in enumerate(sizes)]
    schema = Schema((node_field, BONDS, Field("y", level, "target", "int64", vocabulary=numbered(3))))
    count, held, by = (sizes[0], 6, "node") if len(sizes) == 1 else (len(sizes), 2, "graph")
    split = Split(*np.split(np.arange(count), [count - 2 * held, count - held]), by)
    return stored(records, schema, [split], name="toy", shard_size=100, data_dir=_FOLDER.name)


def suited(form, node_field=TYPES, **options):
    """A dataset that the model takes."""
    entry = find_model(FORMS[form][0])
    if entry.one_graph:
        return toy(NUMBERS, "node", **{"density": 0.2, **options, "sizes": (24,)})
    return toy(node_field, "graph" if "graph" in entry.levels else "node", **options)


@functools.cache
def recipe_of(form, dataset):
    name, own = FORMS.get(form, (form, {}))
    return plan_runs(name, dataset, settings=own)[0].settings.flat()


def built(form, dataset, settings=None, recipe=None):
    name, own = FORMS.get(form, (form, {}))
    small = {"model.width": 40} | {key: _QUICKER[key] for key in _QUICKER.keys() & recipe_of(form, dataset)}
    spec = plan_runs(name, dataset, settings=small | own | (settings or {}), recipe=recipe)[0]
    parts = Parts(dataset, spec, CPU)
    train, statistics = parts.for_training()
    model = new_model(spec, parts.schema, statistics, CPU)
    torch.manual_seed(0)
    model.network.prepare(train, parts.for_scoring("val"), 0)
    return SimpleNamespace(spec=spec, network=model.network, task=model.task, train=train)


def shaken(network):
    """Off its initial weights, some of which are so small that they would hide a fault."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.08 * torch.randn_like(parameter)
    return network


def with_nodes(g, kept, sizes):
    """The graph on the nodes `kept`, numbered in that order."""
    number = torch.full((g.num_nodes,), -1).index_put((kept,), torch.arange(len(kept)))
    inside = number[g.dst] >= 0
    return Graph.from_edges(
        number[g.src[inside]],
        number[g.dst[inside]],
        sizes,
        node={name: values[kept] for name, values in g.node.items()},
        edge={name: values[inside] for name, values in g.edge.items()},
    )


def one_by_one(g):
    return [
        with_nodes(g, rows, len(rows)) for rows in torch.arange(g.num_nodes).split(g.node_counts.tolist())
    ]


def padded(g):
    """With a copy of its first graph as padding."""
    nodes, edges = int(g.node_counts[0]), int(g.edge_counts[0])
    longer = Graph.from_edges(
        torch.cat([g.src, g.src[:edges] + g.num_nodes]),
        torch.cat([g.dst, g.dst[:edges] + g.num_nodes]),
        [*g.node_counts.tolist(), nodes],
        node={name: torch.cat([values, values[:nodes]]) for name, values in g.node.items()},
        edge={name: torch.cat([values, values[:edges]]) for name, values in g.edge.items()},
    )
    real = torch.arange(longer.num_graphs) < g.num_graphs
    masks = {"node_mask": real[longer.graph_of_node], "edge_mask": real[longer.graph_of_edge]}
    return dataclasses.replace(longer, graph_mask=real, **masks)


def predicted(network, g):
    (values,) = network(g).levels.values()
    return values


def assert_alike(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-4 * theirs.detach().abs().max().item())
