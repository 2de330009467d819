"""The t interval, Welch's test and Holm's correction."""

import math
from collections.abc import Sequence
from statistics import mean, variance

LEVEL = 0.05


def deviation(scores: Sequence[float], ddof: int = 1) -> float | None:
    """None for a single score, whose spread is unknown rather than zero."""
    n = len(scores)
    return math.sqrt(variance(scores) * (n - 1) / (n - ddof)) if n > 1 else None


def margin(scores: Sequence[float]) -> float | None:
    """Half the width of the mean's t interval."""
    n = len(scores)
    if n < 2:
        return None
    from scipy.special import stdtrit  # scipy.stats takes longer to import than a report takes to make

    return float(stdtrit(n - 1, 1 - LEVEL / 2)) * math.sqrt(variance(scores) / n)


def welch(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value for equal means, or None where a side has a single score."""
    if min(len(first), len(second)) < 2:
        return None
    from scipy.special import stdtr

    difference = abs(mean(first) - mean(second))
    squared_errors = [variance(each) / len(each) for each in (first, second)]
    total = sum(squared_errors)
    if not total:
        return 0.0 if difference else 1.0
    freedom = 1 / sum(
        (error / total) ** 2 / (len(each) - 1)
        for error, each in zip(squared_errors, (first, second), strict=True)
    )
    return 2 * float(stdtr(freedom, -difference / math.sqrt(total)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values, in the order given. A test that was not made does not count."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        highest = max(highest, min(1.0, (len(ranked) - rank) * p))
        adjusted[position] = highest
    return adjusted
