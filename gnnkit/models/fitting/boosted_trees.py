"""LightGBM's trees for one column of targets, kept as its text so that a checkpoint needs no pickle."""

import functools
from dataclasses import dataclass

import lightgbm
import numpy as np
import torch
from scipy import sparse

from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS


@dataclass(frozen=True)
class Boosting:
    trees: int
    rate: float
    leaves: int
    leaf_rows: int
    column_share: float


def fit_trees(
    columns: sparse.csr_matrix, targets: Array, classes: int, boosting: Boosting, seed: int
) -> bytes:
    """For `classes` classes, or numbers where that is 0. Empty if there is nothing to learn from."""
    known = np.flatnonzero(targets != MISSING_CLASS if classes else ~np.isnan(targets))
    if not len(known) or classes == 1:
        return b""
    settings = {
        "objective": {0: "l2", 2: "binary"}.get(classes, "multiclass"),
        "num_class": classes if classes > 2 else 1,
        "learning_rate": boosting.rate,
        "num_leaves": boosting.leaves,
        "min_data_in_leaf": boosting.leaf_rows,
        "feature_fraction": boosting.column_share,
        "seed": seed,
        "num_threads": torch.get_num_threads(),
        "deterministic": True,
        "force_row_wise": True,  # or it would choose by timing
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(columns[known], targets[known].astype(np.float32), params=settings)
    return lightgbm.train(settings, rows, boosting.trees).model_to_string().encode()


@functools.lru_cache(maxsize=128)
def _parsed(text: bytes) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=text.decode())


def tree_outputs(text: bytes, columns: sparse.csr_matrix, classes: int) -> Array:
    """A logit for each class, or a single number."""
    rows = columns.shape[0]
    if not text:
        return np.zeros((rows, classes or 1))
    raw = _parsed(text).predict(columns, raw_score=True, num_threads=torch.get_num_threads())
    scores = np.asarray(raw).reshape(rows, -1)
    return np.hstack([np.zeros_like(scores), scores]) if classes == 2 else scores
