"""log10 MSE beside that of predicting each task's training mean: by task, and by graph size."""

from dataclasses import dataclass

import numpy as np
import torch

from gnnkit.batching.statistics import Statistics
from gnnkit.data.records import Array
from gnnkit.data.schema import Level
from gnnkit.tasks.task import ByLevel, Task


@dataclass(frozen=True)
class Comparison:
    """`log10_ratio` is log10(model's MSE / mean predictor's MSE), so below 0 the model is ahead."""

    value: float
    mean_predictor: float
    log10_ratio: float

    @classmethod
    def of(cls, value: float, mean_predictor: float) -> "Comparison":
        return cls(value, mean_predictor, value - mean_predictor)


@dataclass(frozen=True)
class Multitask:
    overall: Comparison
    by_task: dict[str, Comparison]
    by_size: dict[int, Comparison]  # over all tasks, for the graphs of each node count


def compare_with_mean(
    task: Task, statistics: Statistics, outputs: ByLevel, targets: ByLevel, sizes: dict[Level, Array]
) -> Multitask:
    """`sizes` holds, for each row, the node count of its graph."""
    means = {}
    for level, rows in outputs.items():
        fitted = statistics.targets[level]
        scaled = (np.array(fitted.mean) - fitted.offset) / fitted.scale
        means[level] = torch.as_tensor(scaled, device=rows.device).expand_as(rows)
    ours, theirs = task.score(outputs, targets), task.score(means, targets)
    by_size = {}
    for size in np.unique(np.concatenate(list(sizes.values()))).tolist():
        *sides, truth = (
            {level: rows[sizes[level] == size] for level, rows in each.items()}
            for each in (outputs, means, targets)
        )
        if not all(rows.isnan().all() for rows in truth.values()):
            by_size[size] = Comparison.of(*(task.score(side, truth).value for side in sides))
    by_task = {name: Comparison.of(value, theirs.details[name]) for name, value in ours.details.items()}
    return Multitask(Comparison.of(ours.value, theirs.value), by_task, by_size)
