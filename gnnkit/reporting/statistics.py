"""The t interval, Welch's and the paired test, Holm's correction, and ranks."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from gnnkit.reporting.t_distribution import both_tails, critical_value

LEVEL = 0.05


def mean(scores: Sequence[float]) -> float:
    """Measured from the first score, so that equal scores give exactly that score and no spread."""
    return scores[0] + math.fsum(each - scores[0] for each in scores) / len(scores)


def _spread(scores: Sequence[float], ddof: int = 1) -> float:
    """By `hypot`, in which no square overflows or vanishes."""
    centre = mean(scores)
    return math.hypot(*(each - centre for each in scores)) / math.sqrt(len(scores) - ddof)


def _standard_error(scores: Sequence[float]) -> float:
    return _spread(scores) / math.sqrt(len(scores))


def deviation(scores: Sequence[float], ddof: int = 1) -> float | None:
    """None for a single score, whose spread is unknown rather than zero."""
    return _spread(scores, ddof) if len(scores) > 1 else None


def margin(scores: Sequence[float]) -> float | None:
    """Half the width of the mean's t interval."""
    n = len(scores)
    return critical_value(LEVEL, n - 1) * _standard_error(scores) if n > 1 else None


def welch(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value for equal means, or None where a side has a single score."""
    if min(len(first), len(second)) < 2:
        return None
    difference = abs(mean(first) - mean(second))
    errors = [_standard_error(each) for each in (first, second)]
    total = math.hypot(*errors)
    if not total:
        return 0.0 if difference else 1.0
    freedom = 1 / sum(
        (error / total) ** 4 / (len(each) - 1) for error, each in zip(errors, (first, second), strict=True)
    )
    return both_tails(difference / total, freedom)


@dataclass(frozen=True)
class Difference:
    """One pair gives neither an interval nor a test."""

    mean: float
    interval: tuple[float, float] | None
    p: float | None
    pairs: int


def paired_difference(first: Mapping[Hashable, float], second: Mapping[Hashable, float]) -> Difference | None:
    """First minus second, over the keys that both have."""
    differences = [score - second[key] for key, score in first.items() if key in second]
    if not differences:
        return None
    n, centre, half = len(differences), mean(differences), margin(differences)
    if half is None:
        return Difference(centre, None, None, n)
    error = _standard_error(differences)
    p = both_tails(centre / error, n - 1) if error else float(not centre)
    return Difference(centre, (centre - half, centre + half), p, n)


def ranks(values: Sequence[float]) -> list[float]:
    """From 1 for the lowest. Equal values share the mean of their places."""
    return [sum(other < each for other in values) + (values.count(each) + 1) / 2 for each in values]


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values, in the order given. A test that was not made does not count."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        highest = max(highest, min(1.0, (len(ranked) - rank) * p))
        adjusted[position] = highest
    return adjusted
