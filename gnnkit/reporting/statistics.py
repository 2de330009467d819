"""The t interval, Welch's test and Holm's correction."""

import math
from collections.abc import Sequence

from gnnkit.reporting.t_distribution import both_tails, critical_value

LEVEL = 0.05


def mean(scores: Sequence[float]) -> float:
    """Measured from the first score, so that equal scores give exactly that score and no spread."""
    return scores[0] + math.fsum(each - scores[0] for each in scores) / len(scores)


def _variance(scores: Sequence[float], ddof: int = 1) -> float:
    centre = mean(scores)
    return math.fsum((each - centre) ** 2 for each in scores) / (len(scores) - ddof)


def deviation(scores: Sequence[float], ddof: int = 1) -> float | None:
    """None for a single score, whose spread is unknown rather than zero."""
    return math.sqrt(_variance(scores, ddof)) if len(scores) > 1 else None


def margin(scores: Sequence[float]) -> float | None:
    """Half the width of the mean's t interval."""
    n = len(scores)
    return critical_value(LEVEL, n - 1) * math.sqrt(_variance(scores) / n) if n > 1 else None


def welch(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value for equal means, or None where a side has a single score."""
    if min(len(first), len(second)) < 2:
        return None
    difference = abs(mean(first) - mean(second))
    squared_errors = [_variance(each) / len(each) for each in (first, second)]
    total = sum(squared_errors)
    if not total:
        return 0.0 if difference else 1.0
    freedom = 1 / sum(
        (error / total) ** 2 / (len(each) - 1)
        for error, each in zip(squared_errors, (first, second), strict=True)
    )
    return both_tails(difference / math.sqrt(total), freedom)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values, in the order given. A test that was not made does not count."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        highest = max(highest, min(1.0, (len(ranked) - rank) * p))
        adjusted[position] = highest
    return adjusted
