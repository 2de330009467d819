"""The precision that a column of numbers needs, to be stored and to be printed."""

import math

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING_SHARE = 1e-5  # of a value's distance from the others
_MOST_DIGITS = 17


def number_dtype(*columns: ArrayLike) -> str:
    """`float32`, unless that would blur a column's variation or change a whole number. Gaps are NaN."""
    return "float64" if any(map(_needs_double, columns)) else "float32"


def array_number_dtype(values: ArrayLike) -> str:
    """For an array with a row for each node, edge or graph."""
    rows = np.asarray(values)
    if not rows.size or np.can_cast(rows.dtype, np.float32):
        return "float32"
    return number_dtype(*rows.reshape(len(rows), -1).T)


def _needs_double(column: ArrayLike) -> bool:
    values = np.asarray(column, np.float64)
    values = np.unique(values[np.isfinite(values)])
    with np.errstate(over="ignore"):
        rounding = np.abs(values - values.astype(np.float32))
    if not rounding.any() or rounding.max() >= 1:
        return bool(rounding.any())
    # Medians, so that a stand-in such as 0 or -999 does not pass for the column's variation.
    distances = np.abs(values - np.median(values)) if len(values) > 1 else np.abs(values)
    return bool((rounding > _ROUNDING_SHARE * np.maximum(distances, np.median(distances))).any())


def digits_for(size: float, spread: float, usual: int) -> int:
    """The significant digits that show the variation among numbers of this size: `usual`, if it is wide."""
    if not (size and 0 < spread < math.inf):
        return usual
    shared = math.floor(math.log10(abs(size)) - math.log10(spread))
    return min(usual + max(shared - 1, 0), _MOST_DIGITS)
