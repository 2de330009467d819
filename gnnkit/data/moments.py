"""The mean, deviation and range of columns, gathered piece by piece."""

import numpy as np

from gnnkit.data.records import Array

_CELLS_AT_ONCE = 1 << 13  # so that streaming stays small


class Moments:
    """Of each column's known values, merged as by Chan et al. (1979) so that nothing cancels.

    Sums are kept in a unit near the largest value, where no square overflows or vanishes. It is a power of
    two, so it adds no rounding.
    """

    def __init__(self, width: int = 1) -> None:
        self.count = np.zeros(width, np.int64)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self._exponent = np.zeros(width, np.int32)
        self._mean, self._squares = np.zeros(width), np.zeros(width)

    @property
    def mean(self) -> Array:
        """0 for a column without values, as is its deviation."""
        return np.where(self.low == self.high, self.low, np.ldexp(self._mean, self._exponent))

    @property
    def deviation(self) -> Array:
        spread = np.ldexp(np.sqrt(self._squares / np.maximum(self.count, 1)), self._exponent)
        return np.where(self.low < self.high, spread, 0.0)

    def add(self, rows: Array) -> None:
        """`rows` is [rows, columns], or one column. Gaps are NaN."""
        rows = rows.reshape(len(rows), len(self.count))
        step = max(_CELLS_AT_ONCE // len(self.count), 1)
        for start in range(0, len(rows), step):
            self._merge(np.ascontiguousarray(rows[start : start + step].T, np.float64))

    def _merge(self, columns: Array) -> None:
        self.low = np.fmin(self.low, np.fmin.reduce(columns, axis=1))
        self.high = np.fmax(self.high, np.fmax.reduce(columns, axis=1))
        exponent = np.frexp(np.maximum(np.maximum(-self.low, self.high), 0))[1]
        before = np.ldexp(self._mean, self._exponent - exponent)
        squares = np.ldexp(self._squares, 2 * (self._exponent - exponent))

        known = ~np.isnan(columns)
        values, count = np.ldexp(np.where(known, columns, 0), -exponent[:, None]), known.sum(axis=1)
        mean = values.sum(axis=1) / np.maximum(count, 1)
        step, share = mean - before, count / np.maximum(self.count + count, 1)
        own = np.square(np.where(known, values - mean[:, None], 0)).sum(axis=1)
        self._squares = squares + own + step**2 * self.count * share
        self._mean, self._exponent, self.count = before + step * share, exponent, self.count + count
