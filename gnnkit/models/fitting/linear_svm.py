"""A linear support-vector machine for one column of targets, as weights that give a network's outputs."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC, LinearSVR

from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS

_UNSEEN_CLASS_SCORE = -1e3
_TOLERANCE = 0.01  # liblinear's own default for primal classifiers; scikit-learn's is many times slower


@dataclass(frozen=True)
class Machine:
    """The outputs are `features @ weight + bias`."""

    weight: Array
    bias: Array

    def outputs(self, features: sparse.csr_array) -> Array:
        return features @ self.weight + self.bias


def fit_machine(features: sparse.csr_array, targets: Array, classes: int, cost: float) -> Machine:
    """One output for each of `classes`, or a single number where that is 0. Missing targets are left out."""
    known = np.flatnonzero(targets != MISSING_CLASS if classes else ~np.isnan(targets))
    weight, bias = np.zeros((features.shape[1], classes or 1)), np.zeros(classes or 1)
    seen = np.unique(targets[known])
    if classes:
        bias[np.setdiff1d(np.arange(classes), seen)] = _UNSEEN_CLASS_SCORE
    if len(seen) < 2:
        return Machine(weight, bias if classes else bias + seen.sum())
    # The primal solver draws no random numbers, and stays quick at a high cost.
    svm = LinearSVC(C=cost, dual=False, tol=_TOLERANCE) if classes else _regressor(cost)
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):  # validation judges the fit
        svm.fit(features[known], targets[known])
    outputs = (seen[1:] if len(seen) == 2 else seen) if classes else [0]
    weight[:, outputs], bias[outputs] = np.atleast_2d(svm.coef_).T, svm.intercept_
    return Machine(weight, bias)


def _regressor(cost: float) -> LinearSVR:
    return LinearSVR(C=cost, dual=False, tol=_TOLERANCE, loss="squared_epsilon_insensitive")


def row_errors(outputs: Array, targets: Array, classes: int) -> Array:
    """For each known target: whether its class was missed, or the absolute error of its number."""
    if classes:
        return (outputs.argmax(1) != targets)[targets != MISSING_CLASS]
    return np.abs(outputs[:, 0] - targets)[~np.isnan(targets)]
