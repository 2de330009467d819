"""`--n` on a published split, whose parts lie scattered over the file and are often sorted by scaffold."""

from typing import Any

import numpy as np

from gnnkit.data.records import PARTS, Array, Split
from gnnkit.data.splits import Counts, stratified_order
from gnnkit.datasets.source import Request


def chosen_graphs(request: Request[Any], split: Split, classes: Array | None = None) -> tuple[Array, Split]:
    """The graphs to store, in the file's order, and the split among those. A larger `--n` only adds some."""
    wanted, parts = request.counts(Counts.of(split)), []
    for part in PARTS:
        members = np.sort(split[part])
        kinds = np.zeros(len(members)) if classes is None else classes[members]
        order = stratified_order(kinds, 0, f"subset of {part}")
        # One of each class goes first, since ROC-AUC needs even the rare one.
        firsts = np.sort(np.unique(kinds[order], return_index=True)[1])
        parts.append(members[np.concatenate([order[firsts], np.delete(order, firsts)])[: wanted[part]]])
    kept = np.sort(np.concatenate(parts))
    train, val, test = (np.searchsorted(kept, np.sort(members)) for members in parts)
    return kept, Split(train, val, test)
