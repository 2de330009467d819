"""What a schema's targets ask of a network: its outputs, its loss and its score."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.spec import TrainSettings
from gnnkit.data.positive import positive_names
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.plugins.functions import UsersFunction
from gnnkit.tasks.links import Links
from gnnkit.tasks.losses import find_loss
from gnnkit.tasks.metrics import find_metric
from gnnkit.tasks.objectives import Classes, Numbers
from gnnkit.tasks.users import users_loss, users_metric

ByLevel = Mapping[Level, Tensor]

_BALANCED = "weighted-cross-entropy"  # links and negatives weigh alike, however many there are of each
_ALIKE_FOR_BOTH_CLASSES = ("accuracy", "balanced-accuracy", "macro-f1", "roc-auc")


@dataclass(frozen=True)
class Score:
    """`details` has each target's own score, where there are several.

    `balanced` is the metric with each target in units of its training deviation, where the schema asks.
    """

    loss: float
    value: float
    details: dict[str, float]
    balanced: float | None = None


class Task:
    """The loss and the metric are means over all target columns, at whichever levels they are.

    `functions` are the user's loss and metric, under the names that the settings give them.
    """

    def __init__(
        self,
        schema: Schema,
        statistics: Statistics,
        settings: TrainSettings,
        functions: Mapping[str, UsersFunction] | None = None,
    ) -> None:
        if not schema.targets:
            raise InputError("the dataset has no targets to learn; generate it with --target")
        # Planning refuses a second field at a level. A run stored with one has learnt the last.
        self.fields = {field.level: field for field in schema.targets}
        classes = bool(schema.targets[0].vocabulary)
        if any(bool(field.vocabulary) != classes for field in schema.targets):
            raise InputError("the dataset mixes classes and numbers among its targets")
        usual = schema.metric or ("accuracy" if classes else "mae")
        self.own_loss, self.own_metric = (
            (functions or {}).get(n or "") for n in (settings.loss, settings.metric)
        )
        if self.own_metric:
            self.metric = users_metric(self.own_metric, find_metric(usual))
        else:
            self.metric = find_metric(settings.metric or usual)
        if self.own_loss:
            loss = users_loss(self.own_loss, for_classes=classes)
        else:
            loss = find_loss(settings.loss or (_BALANCED if schema.links else self.metric.loss))
        for key, each in (("train.metric", self.metric), ("train.loss", loss)):
            if each.for_classes != classes or (each is self.metric and each.for_links > schema.links):
                raise InputError(f"{key} = {each.name!r} does not suit {schema.target_kind}", about=key)
        named = [] if schema.links or self.metric.name in _ALIKE_FOR_BOTH_CLASSES else positive_names(schema)
        self.positive = ", ".join(named) or None  # the class that the metric is of
        self._units = {
            level: each.scale for level, each in statistics.targets.items() if schema.balanced_targets
        }
        scaled = schema.target_scaling == "max"
        self.objectives: dict[Level, Classes | Numbers] = {
            level: Classes(field, loss)
            if classes
            else Numbers(field, loss, statistics.targets[level], score_scaled=scaled)
            for level, field in self.fields.items()
        }
        if schema.links:
            self.objectives["link"] = Links(loss, self.metric)

    def to(self, device: torch.device) -> "Task":
        for objective in self.objectives.values():
            objective.to(device)
        return self

    @property
    def outputs(self) -> dict[Level, int]:
        return {level: objective.outputs for level, objective in self.objectives.items()}

    def loss(self, outputs: ByLevel, targets: ByLevel) -> Tensor:
        losses = [each.losses(outputs[level], targets[level]) for level, each in self.objectives.items()]
        return torch.cat(losses).mean()

    def score(self, outputs: ByLevel, targets: ByLevel) -> Score:
        """Over a whole split at once, so that the batch size cannot change it."""
        if not all(each.isfinite().all() for each in outputs.values()):
            return Score(math.nan, math.nan, {})
        columns, balanced = {}, []
        for level, objective in self.objectives.items():
            pairs = objective.scored(outputs[level], targets[level])
            for at, (name, (predicted, truth)) in enumerate(
                zip(column_names(self.fields[level]), pairs, strict=True)
            ):
                value = self.metric.compute(predicted, truth) if len(truth) else math.nan
                if not math.isnan(value):
                    columns[f"{level}.{name}" if name in columns else name] = value
                    if units := self._units.get(level):
                        balanced.append(self.metric.compute(predicted / units[at], truth / units[at]))
        if not columns and self.own_metric:
            raise self.own_metric.failure("returned NaN for every target, so the split has no score")
        if not columns:
            alike = "one class" if self.metric.for_classes else "one value"
            raise InputError(f"{self.metric.name} is undefined: the split has no targets, or only {alike}")
        several = sum(field.width for field in self.fields.values()) > 1
        return Score(
            loss=float(self.loss({level: each.double() for level, each in outputs.items()}, targets)),
            value=self.metric.finish(fmean(columns.values())),
            details={name: self.metric.finish(value) for name, value in columns.items() if several},
            balanced=self.metric.finish(fmean(balanced)) if balanced else None,
        )


def column_names(field: Field) -> tuple[str, ...]:
    return field.columns or tuple(f"{field.level}.{field.name}[{index}]" for index in range(field.width))
