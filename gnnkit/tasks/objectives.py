"""The loss and the predictions for one target field, column by column."""

import torch
from torch import Tensor, nn

from gnnkit.batching.statistics import Scaling
from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS, Field
from gnnkit.tasks.losses import Loss


class Classes(nn.Module):
    """A logit for each class of each column."""

    def __init__(self, field: Field, loss: Loss) -> None:
        super().__init__()
        self.sizes = [len(names) for names in field.vocabulary or ()]
        self.outputs, self.loss = sum(self.sizes), loss
        self.first_is_positive = [field.positive_class(column) == 0 for column in range(field.width)]

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        pairs = zip(logits.split(self.sizes, dim=1), labels.unbind(1), strict=True)
        losses = []
        for (column, truth), swapped in zip(pairs, self.first_is_positive, strict=True):
            if swapped and self.loss.is_users:  # the built-in losses treat both classes alike
                column, truth = column.flip(1), torch.where(truth == MISSING_CLASS, truth, 1 - truth)
            losses.append(self.loss.compute(column, truth))
        return torch.stack(losses)

    def predictions(self, logits: Tensor) -> list[Array]:
        """For each column, [rows, classes] probabilities."""
        return [each.double().softmax(1).cpu().numpy() for each in logits.split(self.sizes, dim=1)]

    def scored(self, logits: Tensor, labels: Tensor) -> list[tuple[Array, Array]]:
        """A metric gets the positive class as class 1."""
        pairs = []
        columns = zip(self.predictions(logits), labels.cpu().numpy().T, self.first_is_positive, strict=True)
        for probabilities, truth, swapped in columns:
            known = truth != MISSING_CLASS
            pair = probabilities[known], truth[known]
            pairs.append((pair[0][:, [1, 0]], 1 - pair[1]) if swapped else pair)
        return pairs


class Numbers(nn.Module):
    """A value for each column, on the scale that was fitted to the training targets."""

    offset: Tensor
    scale: Tensor

    def __init__(self, field: Field, loss: Loss, scaling: Scaling, *, score_scaled: bool) -> None:
        super().__init__()
        self.outputs, self.loss, self.score_scaled = field.width, loss, score_scaled
        dtype = torch.float64 if field.dtype == "float64" else torch.float32
        self.register_buffer("offset", torch.tensor(scaling.offset, dtype=dtype))
        self.register_buffer("scale", torch.tensor(scaling.scale, dtype=dtype))

    def losses(self, predicted: Tensor, values: Tensor) -> Tensor:
        scaled = (values - self.offset) / self.scale
        return self.loss.compute(predicted, scaled.to(torch.promote_types(predicted.dtype, torch.float32)))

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
