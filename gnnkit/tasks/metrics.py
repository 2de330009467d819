"""The metrics that `train.metric` names. Reports read them too, so nothing here may import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gnnkit.core.names import look_up
from gnnkit.data.records import Array


@dataclass(frozen=True)
class Metric:
    """`compute` scores one column over a whole split, without its missing targets. NaN means no score.

    It gets [rows, classes] probabilities and the labels, or predicted and true numbers.
    """

    name: str
    compute: Callable[[Array, Array], float]
    loss: str  # the one that is trained on, unless `train.loss` is set
    for_classes: bool = False
    higher_is_better: bool = False
    in_percent: bool = False
    logarithmic: bool = False  # log10 is taken, after any mean over columns

    def finish(self, value: float) -> float:
        return float(np.log10(max(value, np.finfo(np.float64).tiny)) if self.logarithmic else value)

    def badness(self, score: float) -> float:
        """Sorts the best score first."""
        return -score if self.higher_is_better else score

    def has_diverged(self, chosen: float, last: float) -> bool:
        """The score halved after the chosen epoch, or the error grew tenfold: its square, a hundredfold."""
        if self.logarithmic:
            return last > chosen + 2
        return last < chosen / 2 if self.higher_is_better else last > 10 * chosen


def accuracy(probabilities: Array, labels: Array) -> float:
    return 100 * float(np.mean(probabilities.argmax(1) == labels))


def balanced_accuracy(probabilities: Array, labels: Array) -> float:
    """The mean recall of the classes that occur."""
    counts = np.bincount(labels)
    hits = np.bincount(labels[probabilities.argmax(1) == labels], minlength=len(counts))
    return 100 * float(np.mean(hits[counts > 0] / counts[counts > 0]))


def f1(probabilities: Array, labels: Array) -> float:
    """Of class 1 where there are two classes; else the mean over the classes that occur or are predicted."""
    classes, predicted = probabilities.shape[1], probabilities.argmax(1)
    hits = np.bincount(labels[predicted == labels], minlength=classes)
    sizes = np.bincount(labels, minlength=classes) + np.bincount(predicted, minlength=classes)
    scores = 2 * hits / np.maximum(sizes, 1)
    return float(scores[1] if classes == 2 else scores[sizes > 0].mean())


def roc_auc(probabilities: Array, labels: Array) -> float:
    """The mean of each class against the rest. NaN where only one class occurs."""
    from sklearn.metrics import roc_auc_score

    present = np.unique(labels)
    if len(present) < 2:
        return np.nan
    if probabilities.shape[1] == 2:
        # Confident probabilities all round to 1 and would tie; their odds do not.
        logs = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
        return float(roc_auc_score(labels, logs[:, 1] - logs[:, 0]))
    return float(np.mean([roc_auc_score(labels == each, probabilities[:, each]) for each in present]))


def mae(predicted: Array, values: Array) -> float:
    return float(np.abs(predicted - values).mean())


def mse(predicted: Array, values: Array) -> float:
    return float(np.square(predicted - values).mean())


def rmse(predicted: Array, values: Array) -> float:
    unit = 2.0 ** (
        int(np.frexp(np.abs(predicted - values).max())[1]) - 1
    )  # so that no square overflows or vanishes
    return mse((predicted - values) / unit, np.zeros(())) ** 0.5 * unit


_of_classes = partial(Metric, loss="cross-entropy", for_classes=True, higher_is_better=True)

METRICS = (
    _of_classes("accuracy", accuracy, in_percent=True),
    _of_classes("balanced-accuracy", balanced_accuracy, loss="weighted-cross-entropy", in_percent=True),
    _of_classes("f1", f1),
    _of_classes("roc-auc", roc_auc),
    Metric("mae", mae, loss="l1"),
    Metric("rmse", rmse, loss="mse"),
    Metric("log10-mse", mse, loss="mse", logarithmic=True),
)


def find_metric(name: str) -> Metric:
    return look_up(name, {metric.name: metric for metric in METRICS}, "metric", "train.metric")
