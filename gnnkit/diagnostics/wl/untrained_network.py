"""Which graphs an untrained network tells apart, in float64."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gnnkit.batching.whole import Resident
from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.progress import track
from gnnkit.core.seeds import derive_seed, stream
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import Schema
from gnnkit.diagnostics.wl.subject import Subject, relabelled
from gnnkit.models.network import Network

_EDGES_AT_ONCE = 8192
_MARGIN = 64  # the tolerance, in units of the largest rounding error that was seen
_MOST_ROUNDING = 1e-8  # of the largest output; a larger change under relabelling is no rounding error


@dataclass(frozen=True)
class Separation:
    classes: Array
    layers: int
    tolerance: float


def separate(
    model: str, name: str, graphs: GraphColumns, schema: Schema, seed: int, overrides: Mapping[str, Any]
) -> Separation:
    """Graphs are of one class unless their outputs differ by more than relabelling a graph can explain."""
    subject = Subject(model, name, schema, overrides, trains=False)
    entry, shuffled = subject.entry, relabelled(graphs, stream(seed, "relabel"))
    network, *held = subject.set_up(graphs, shuffled, derive_seed(seed, "init"), "torch")
    outputs, again = (_outputs(network.double().eval(), each) for each in held)
    if not np.isfinite([outputs, again]).all():
        raise RunFailed(f"the outputs of {entry.name} on {name} are not finite")
    rounding, largest = np.abs(outputs - again).max(), np.abs(outputs).max()
    if rounding > _MOST_ROUNDING * largest:
        raise InputError(
            f"{entry.name} tells graphs of {name} from relabelled copies, so a count would mislead"
        )
    tolerance = _MARGIN * max(rounding, np.finfo(np.float64).eps * largest)
    return Separation(group_within(outputs, tolerance), subject.settings.model.layers, float(tolerance))


@torch.no_grad()
def _outputs(network: Network, held: Resident) -> Array:
    work = (held.offsets["edge"] + held.offsets["node"])[:-1] // _EDGES_AT_ONCE
    outputs = []
    with track("wl: graphs", len(held)) as progress:
        for members in np.split(np.arange(len(held)), 1 + np.flatnonzero(np.diff(work))):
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
