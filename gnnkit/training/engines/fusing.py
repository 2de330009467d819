"""Whether a user's layer or model gives, when fused, what it gives in plain torch."""

from functools import partial

import numpy as np
import torch

from gnnkit.batching.batch import Batch, BatchSource
from gnnkit.batching.whole import WholeGraphs
from gnnkit.core.runs import Fusion
from gnnkit.models.plugins.fusion import is_fusable
from gnnkit.training.checkpoint import Tensors
from gnnkit.training.engines.dry_run import Unchecked, rehearse, sampler_untouched, untouched, why_not
from gnnkit.training.engines.eager import make_engine
from gnnkit.training.model import Model

_FEWEST_GRAPHS, _MOST_EDGES = 4, 16_000


def may_fuse(model: Model) -> bool:
    """In a lower precision, W x_j - W x_i would lose the digits that W (x_j - x_i) keeps."""
    settings = model.header.spec.settings.train
    return (settings.backend, settings.precision) == ("auto", "float32") and is_fusable(model.network)


def why_unfused(fusion: Fusion, model: Model, train: BatchSource, batch: Batch | None = None) -> str | None:
    """By default, they are compared on the start of the first batch."""
    with sampler_untouched(train):
        batch = batch or _few_graphs(train)
    try:
        return why_not(
            "the fused operations", *(partial(_trial, way, model, train, batch) for way in (fusion, None))
        )
    except Unchecked as error:
        return str(error)


def _trial(fusion: Fusion | None, model: Model, train: BatchSource, batch: Batch) -> Tensors:
    """On a twin, since a layer may keep in Python what its first batch showed it."""
    engine = make_engine(model.twin(fusion), train)
    with sampler_untouched(train):
        found = rehearse(engine, batch, dropout=True)
        with untouched(engine, batch.device), torch.no_grad():
            outputs = engine.network.eval()(batch.graph).levels
    return found | {
        f"the {level} output in eval mode": rows.cpu().double() for level, rows in outputs.items()
    }


def _few_graphs(train: BatchSource) -> Batch:
    """On a whole batch, the plain step would need the memory that fusion spares."""
    if not isinstance(train, WholeGraphs):
        return next(train.epoch())
    members = train.members(0)[0]
    edges = np.diff(train.graphs.offsets["edge"])[members].cumsum()
    return train.graphs.gather(members[: max(int((edges <= _MOST_EDGES).sum()), _FEWEST_GRAPHS)])
