"""The metrics that `train.metric` names. Reports read them too, so nothing here may import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import look_up
from gnnkit.core.runs import RunInfo
from gnnkit.data.links import hits_at
from gnnkit.data.records import Array
from gnnkit.tasks import ranking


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
    is_users: bool = False
    for_links: bool = False  # it gets the scores of links and of their negatives, as `ranking.py` describes

    def finish(self, value: float) -> float:
        return float(np.log10(max(value, np.finfo(np.float64).tiny)) if self.logarithmic else value)

    def badness(self, score: float) -> float:
        """Sorts the best score first."""
        return -score if self.higher_is_better else score

    def has_diverged(self, chosen: float, last: float) -> bool:
        """The score halved after the chosen epoch, or the error grew tenfold: its square, a hundredfold."""
        if self.is_users:  # nothing is known of its scale
            return False
        if self.compute is r2:
            return 1 - last > 100 * (1 - chosen)
        if self.logarithmic:
            return last > chosen + 2
        return last <= chosen / 2 < chosen if self.higher_is_better else last > 10 * chosen


def accuracy(probabilities: Array, labels: Array) -> float:
    return 100 * float(np.mean(probabilities.argmax(1) == labels))


def balanced_accuracy(probabilities: Array, labels: Array) -> float:
    """The mean recall of the classes that occur."""
    counts = np.bincount(labels)
    hits = np.bincount(labels[probabilities.argmax(1) == labels], minlength=len(counts))
    return 100 * float(np.mean(hits[counts > 0] / counts[counts > 0]))


def f1(probabilities: Array, labels: Array) -> float:
    """Of class 1 where there are two classes; else the mean over the classes that occur or are predicted."""
    if probabilities.shape[1] != 2:
        return macro_f1(probabilities, labels)
    return float(_f1_by_class(probabilities, labels)[0][1])


def macro_f1(probabilities: Array, labels: Array) -> float:
    """The mean over the classes that occur or are predicted."""
    scores, sizes = _f1_by_class(probabilities, labels)
    return float(scores[sizes > 0].mean())


def _f1_by_class(probabilities: Array, labels: Array) -> tuple[Array, Array]:
    classes, predicted = probabilities.shape[1], probabilities.argmax(1)
    hits = np.bincount(labels[predicted == labels], minlength=classes)
    sizes = np.bincount(labels, minlength=classes) + np.bincount(predicted, minlength=classes)
    return 2 * hits / np.maximum(sizes, 1), sizes


def roc_auc(probabilities: Array, labels: Array) -> float:
    from sklearn.metrics import roc_auc_score

    return _against_the_rest(roc_auc_score, probabilities, labels)


def average_precision(probabilities: Array, labels: Array) -> float:
    return _against_the_rest(_mean_precision, probabilities, labels)


def _mean_precision(is_positive: Array, scores: Array) -> float:
    """Over the positive rows, the precision among all rows that score at least as high, ties included."""
    every, positive = np.sort(-scores), np.sort(-scores[is_positive])
    return float(np.mean(positive.searchsorted(positive, "right") / every.searchsorted(positive, "right")))


def _against_the_rest(score: Callable[[Array, Array], float], probabilities: Array, labels: Array) -> float:
    """Of class 1 where there are two; else the mean over those that occur. NaN where only one occurs."""
    present = np.unique(labels)
    if len(present) < 2:
        return np.nan
    if probabilities.shape[1] == 2:
        # Confident probabilities all round to 1 and would tie; their odds do not.
        logs = np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))
        return float(score(labels == 1, logs[:, 1] - logs[:, 0]))
    return float(np.mean([score(labels == each, probabilities[:, each]) for each in present]))


def mae(predicted: Array, values: Array) -> float:
    return float(np.abs(predicted - values).mean())


def mse(predicted: Array, values: Array) -> float:
    return float(np.square(predicted - values).mean())


def rmse(predicted: Array, values: Array) -> float:
    unit = 2.0 ** (
        int(np.frexp(np.abs(predicted - values).max())[1]) - 1
    )  # so that no square overflows or vanishes
    return mse((predicted - values) / unit, np.zeros(())) ** 0.5 * unit


def r2(predicted: Array, values: Array) -> float:
    """1 - MSE / variance. NaN where all the values are equal."""
    if values.min() == values.max():
        return np.nan
    ratio = rmse(predicted, values) / rmse(values.mean(), values)
    return 1 - ratio * ratio


_of_classes = partial(Metric, loss="cross-entropy", for_classes=True, higher_is_better=True)

METRICS = (
    _of_classes("accuracy", accuracy, in_percent=True),
    _of_classes("balanced-accuracy", balanced_accuracy, loss="weighted-cross-entropy", in_percent=True),
    _of_classes("f1", f1),
    _of_classes("macro-f1", macro_f1),
    _of_classes("roc-auc", roc_auc),
    _of_classes("average-precision", average_precision),
    _of_classes("mrr", ranking.mrr, for_links=True),
    Metric("mae", mae, loss="l1"),
    Metric("rmse", rmse, loss="mse"),
    Metric("r2", r2, loss="mse", higher_is_better=True),
    Metric("log10-mse", mse, loss="mse", logarithmic=True),
)


def find_metric(name: str) -> Metric:
    if k := hits_at(name):
        return _of_classes(name, partial(ranking.hits, k), for_links=True)
    if name.lower().startswith("hits") and ":" not in name:
        raise InputError(
            f"unknown metric {name!r}. Write it as hits@K, such as hits@20", about="train.metric"
        )
    return look_up(name, {metric.name: metric for metric in METRICS}, "metric", "train.metric")


def metric_of(run: RunInfo) -> Metric:
    """For ranking and printing a run's scores. A user's metric comes without its code."""
    if run.higher_is_better is None:
        return find_metric(run.metric)
    return Metric(run.metric, _unavailable, loss="", higher_is_better=run.higher_is_better, is_users=True)


def _unavailable(predicted: Array, truth: Array) -> float:
    raise RuntimeError("a run's folder never causes code to be imported")
