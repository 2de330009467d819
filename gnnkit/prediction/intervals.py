"""Split conformal prediction: the prediction, give or take a quantile of the errors on validation."""

import math
from fractions import Fraction

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.progress import log
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.data.records import Array
from gnnkit.experiment.own_data import own_dataset
from gnnkit.prediction.ensemble import Ensemble, suffixes
from gnnkit.prediction.fields import Translator
from gnnkit.prediction.rows import predicted_rows
from gnnkit.prediction.stored import stored_inputs


def check_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"--interval takes a share between 0 and 1, such as 0.9, not {coverage:g}")


def margin(errors: Array, coverage: float) -> float:
    """Of n absolute errors, the ceil((n + 1) coverage)-th smallest.

    If one more error is exchangeable with them, it is no larger with a probability of at least `coverage`.
    """
    share = Fraction(str(coverage))  # in floats, 0.55 * 100 is above 55
    rank = math.ceil((len(errors) + 1) * share)
    if rank > len(errors):
        raise InputError(
            f"--interval {coverage:g} needs at least {math.ceil(share / (1 - share))} validation targets, "
            f"and there are {len(errors)}"
        )
    return float(np.sort(errors)[rank - 1])


def calibrate(ensemble: Ensemble, coverage: float, data_dir: PathLike | None) -> list[float]:
    """A margin for each target column, from the ensemble's own predictions for its validation split."""
    spec, run, target = ensemble.spec, ensemble.runs[0], ensemble.target
    if target.vocabulary:
        raise InputError("--interval is for numbers, and this run predicts classes", path=run.path)
    if spec.protocol == BEST_AVERAGED_EPOCH:
        raise InputError(f"--interval needs a validation split, and {BEST_AVERAGED_EPOCH} has none")
    ensemble.require_one_fold("--interval")
    dataset = own_dataset(spec.dataset, run, data_dir)
    inputs = stored_inputs(dataset, target, (dataset.split(spec.fold), "val"), with_targets=True)
    rows = predicted_rows(ensemble, inputs, Translator(ensemble.inputs, ensemble.seen, inputs), mirror=False)
    table, columns = [row for row, _ in rows], [*inputs.headings, *ensemble.headings]
    margins = []
    for suffix in suffixes(target):
        truth, predicted = (
            np.array([row[columns.index(name + suffix)] for row in table], float)
            for name in ("target", "prediction")
        )
        errors = np.abs(predicted - truth)[~np.isnan(truth)]
        try:
            margins.append(margin(np.where(np.isnan(errors), np.inf, errors), coverage))
        except InputError as error:
            raise InputError(error.cause + (suffix and f" for {suffix[1:]}"), path=run.path) from error
        log.info(
            "Intervals: prediction%s +- %.4g, from %d validation targets", suffix, margins[-1], len(errors)
        )
    return margins
