"""The loss and the predictions for one target field, column by column."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit.batching.statistics import Scaling
from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS, Field


class Classes(nn.Module):
    """Cross-entropy, with a logit for each class of each column.

    Weighted, a class that holds n of the V labelled rows weighs (V - n) / V.
    """

    def __init__(self, field: Field, loss: str) -> None:
        super().__init__()
        self.sizes = [len(names) for names in field.vocabulary or ()]
        self.outputs, self.weighted = sum(self.sizes), loss == "weighted-cross-entropy"

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        pairs = zip(logits.split(self.sizes, dim=1), labels.unbind(1), strict=True)
        return torch.stack([self._column_loss(*pair) for pair in pairs])

    def _column_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        each = functional.cross_entropy(logits, labels, ignore_index=MISSING_CLASS, reduction="none")
        weights = (labels != MISSING_CLASS).long()
        if self.weighted:
            labels = labels.clamp(min=0)
            counts = weights.new_zeros(logits.shape[1]).scatter_add_(0, labels, weights)
            # Where one class fills the batch the formula gives 0 / 0; equal weights are its limit.
            weights = weights * (counts.sum() - counts).clamp(min=1)[labels]
        return (each * weights).sum() / weights.sum().clamp(min=1)

    def predictions(self, logits: Tensor) -> list[Array]:
        """For each column, [rows, classes] probabilities."""
        return [each.double().softmax(1).cpu().numpy() for each in logits.split(self.sizes, dim=1)]

    def scored(self, logits: Tensor, labels: Tensor) -> list[tuple[Array, Array]]:
        pairs = zip(self.predictions(logits), labels.cpu().numpy().T, strict=True)
        return [(p[known], column[known]) for p, column in pairs for known in [column != MISSING_CLASS]]


class Numbers(nn.Module):
    """Absolute or squared error of the scaled targets."""

    offset: Tensor
    scale: Tensor

    def __init__(self, field: Field, loss: str, scaling: Scaling, *, score_scaled: bool) -> None:
        super().__init__()
        self.outputs, self.squared, self.score_scaled = field.width, loss == "mse", score_scaled
        self.register_buffer("offset", torch.tensor(scaling.offset))
        self.register_buffer("scale", torch.tensor(scaling.scale))

    def losses(self, predicted: Tensor, values: Tensor) -> Tensor:
        known = ~values.isnan()
        errors = torch.where(known, predicted - (values - self.offset) / self.scale, 0)
        return (errors.square() if self.squared else errors.abs()).sum(0) / known.sum(0).clamp(min=1)

    def predictions(self, predicted: Tensor) -> list[Array]:
        """For each column, values in the target's own units."""
        return list((predicted.double() * self.scale + self.offset).cpu().numpy().T)

    def scored(self, predicted: Tensor, values: Tensor) -> list[tuple[Array, Array]]:
        pairs = []
        for column, guess in enumerate(self.predictions(predicted)):
            truth = values[:, column].double().cpu()
            known, unit = ~truth.isnan().numpy(), float(self.scale[column]) if self.score_scaled else 1.0
            pairs.append((guess[known] / unit, truth.numpy()[known] / unit))
        return pairs
