"""What a run's scores owe to inputs that the network could not use."""

from dataclasses import replace

import torch

from gnnkit.batching.batch import BatchSource
from gnnkit.batching.inputs import numeric_inputs
from gnnkit.data.catalog import load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Schema
from gnnkit.training.model import Model

_NAMES_SHOWN = 5


def is_benchmark(dataset: Dataset) -> bool:
    """There, what each model sees is as published."""
    entry = load_catalog().get(dataset.entry)
    return entry is not None and not entry.general


@torch.no_grad()
def ignored_edge_weights(model: Model, stored: Schema, batches: BatchSource) -> list[str]:
    """Found by changing them, since no setting tells what a user's own model reads."""
    fields = [field for field in numeric_inputs(stored) if field.level == "edge"]
    if not fields or not (graph := next(batches.epoch()).graph).num_edges:
        return []
    # Unevenly, since a model may divide the weights by their sum.
    factors = 2 + torch.arange(graph.num_edges, device=graph.device).sin()
    changed = {f.name: ((graph.edge[f.name].movedim(0, -1) + 1) * factors).movedim(-1, 0) for f in fields}
    model.network.eval()
    before, after = (
        model.network(each).levels for each in (graph, replace(graph, edge={**graph.edge, **changed}))
    )
    if not all(torch.equal(before[level], after[level]) for level in before):
        return []
    names = [repr(field.column_name(column)) for field in fields for column in range(field.width)]
    shown = ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)
    name = model.header.spec.model.name
    return [f"{name} ignores the data's edge weights ({shown}); gatedgcn-e is a model that reads them."]
