"""A user's function as a loss or a metric. It gets one target column at a time, without its gaps."""

import math
from numbers import Real

import numpy as np
import torch
from torch import Tensor, nn

from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS
from gnnkit.plugins.functions import UsersFunction, described
from gnnkit.tasks.losses import Loss
from gnnkit.tasks.metrics import Metric


def users_loss(function: UsersFunction, *, for_classes: bool) -> Loss:
    if isinstance(function.target, nn.Module) and list(function.target.parameters()):
        raise function.refusal(
            "has parameters, which would not be trained; use add_loss in a layer or a model"
        )

    def of_column(predicted: Tensor, truth: Tensor, known: Tensor) -> Tensor:
        # Scoring is in float64, which the function's own tensors, such as class weights, would not match.
        predicted, truth = predicted[known].float(), truth[known]
        if not len(truth):
            return predicted.sum()
        if isinstance(function.target, nn.Module):
            function.target.to(predicted.device)
        loss = function(predicted, truth if for_classes else truth.float())
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.is_floating_point():
            raise function.failure(
                f"must return a tensor of one float, such as a mean, not {described(loss)}"
            )
        if predicted.requires_grad and not loss.requires_grad:
            raise function.failure(
                "returned a loss with no gradient; compute it in torch, from the prediction"
            )
        return loss.reshape(())

    def of_classes(logits: Tensor, labels: Tensor) -> Tensor:
        return of_column(logits, labels, labels != MISSING_CLASS)

    def of_numbers(predicted: Tensor, values: Tensor) -> Tensor:
        columns = zip(predicted.unbind(1), values.unbind(1), strict=True)
        return torch.stack([of_column(guess, truth, ~truth.isnan()) for guess, truth in columns])

    return Loss(function.request, of_classes if for_classes else of_numbers, for_classes, is_users=True)


def users_metric(function: UsersFunction, usual: Metric) -> Metric:
    """Training keeps the loss of the dataset's `usual` metric."""
    higher_is_better = getattr(function.target, "higher_is_better", None)
    if not isinstance(higher_is_better, bool):
        raise function.refusal(f"needs a direction: set {function.name}.higher_is_better to True or False")

    def compute(predicted: Array, truth: Array) -> float:
        score = function(predicted.copy(), truth.copy())
        if isinstance(score, (np.ndarray, Tensor)) and math.prod(score.shape) == 1:
            score = score.item()
        if not isinstance(score, Real):
            raise function.failure(f"must return one number, not {described(score)}")
        if math.isinf(score):
            raise function.failure(f"returned {score}")
        return float(score)

    return Metric(function.request, compute, usual.loss, usual.for_classes, higher_is_better, is_users=True)
