"""Student's t distribution.

Not `scipy.special`: importing it takes `report` past the limit that benchmarks/report.py holds it to.
"""

import functools
import math
from itertools import count


def both_tails(t: float, freedom: float) -> float:
    """P(|T| > |t|), which is the incomplete beta function I_x(freedom / 2, 1 / 2)."""
    a, b = freedom / 2, 0.5
    x = freedom / (freedom + t * t)
    if x < (a + 1) / (a + b + 2):
        return _incomplete_beta(x, a, b)
    return 1 - _incomplete_beta(t * t / (freedom + t * t), b, a)  # the side on which the series is short


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """I_x(a, b) = x^a (1 - x)^b / (a B(a, b)) * sum_n (a + b)_n / (a + 1)_n x^n. No term is negative."""
    if not x:
        return 0.0
    total = term = 1.0
    for n in count():
        term *= x * (a + b + n) / (a + 1 + n)
        if not total + term > total:
            break
        total += term
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return total / a * math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)


@functools.cache
def critical_value(level: float, freedom: int) -> float:
    """The t whose two tails hold `level`, by bisection."""
    low, high = 0.0, 1 / level  # above even the answer for one degree of freedom, cot(pi level / 2)
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if both_tails(middle, freedom) > level else (low, middle)
    return high
