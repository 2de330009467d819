"""The losses that `train.loss` names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.core.names import look_up
from gnnkit.data.schema import MISSING_CLASS


@dataclass(frozen=True)
class Loss:
    """`compute` gives each column's mean over its known targets.

    Classes come a column at a time, as [rows, classes] logits and [rows] labels. Numbers come as two scaled
    [rows, columns] tensors. The gaps are still in them, since a captured step cannot drop rows.
    """

    name: str
    compute: Callable[[Tensor, Tensor], Tensor]
    for_classes: bool = False
    is_users: bool = False  # it does drop rows, so its steps are never captured


def cross_entropy(logits: Tensor, labels: Tensor, *, weighted: bool = False) -> Tensor:
    """Weighted, a class that holds n of the V labelled rows weighs (V - n) / V."""
    each = functional.cross_entropy(logits, labels, ignore_index=MISSING_CLASS, reduction="none")
    weights = (labels != MISSING_CLASS).long()
    if weighted:
        labels = labels.clamp(min=0)
        counts = weights.new_zeros(logits.shape[1]).scatter_add_(0, labels, weights)
        # Where one class fills the batch the formula gives 0 / 0; equal weights are its limit.
        weights = weights * (counts.sum() - counts).clamp(min=1)[labels]
    return (each * weights).sum() / weights.sum().clamp(min=1)


def mean_error(size: Callable[[Tensor], Tensor], predicted: Tensor, values: Tensor) -> Tensor:
    known = ~values.isnan()
    return size(torch.where(known, predicted - values, 0)).sum(0) / known.sum(0).clamp(min=1)


LOSSES = (
    Loss("cross-entropy", cross_entropy, for_classes=True),
    Loss("weighted-cross-entropy", partial(cross_entropy, weighted=True), for_classes=True),
    Loss("l1", partial(mean_error, torch.abs)),
    Loss("mse", partial(mean_error, torch.square)),
)


def find_loss(name: str) -> Loss:
    return look_up(name, {loss.name: loss for loss in LOSSES}, "loss", "train.loss")
