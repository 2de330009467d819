"""Scores of one target column over a whole split. Missing targets are left out beforehand."""

from collections.abc import Callable

import numpy as np

from gnnkit.data.records import Array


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
    return mse(predicted, values) ** 0.5


def log10(error: float) -> float:
    return float(np.log10(max(error, np.finfo(np.float64).tiny)))


ColumnMetric = Callable[[Array, Array], float]

FOR_CLASSES: dict[str, ColumnMetric] = {
    "accuracy": accuracy,
    "balanced-accuracy": balanced_accuracy,
    "f1": f1,
    "roc-auc": roc_auc,
}
# log10-mse takes its logarithm after the mean over columns.
FOR_NUMBERS: dict[str, ColumnMetric] = {"mae": mae, "rmse": rmse, "log10-mse": mse}
