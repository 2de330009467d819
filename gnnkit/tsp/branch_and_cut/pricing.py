"""Lower bounds that trust nothing in the LP solver.

For any multipliers p on the degree equations and y >= 0 on the cuts, every tour x has

    length(x) >= 2 sum(p) + y . rhs + sum over edges of reduced_cost(e) x(e),

and the last sum is least with each x(e) at the better of its bounds. Poor multipliers therefore give
a weak bound, never a wrong one. Every sum here is lowered by the most that rounding can have added.
"""

import math
from typing import NamedTuple

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.cuts import SETS, Cuts, coefficient
from gnnkit.tsp.kernels import count_ones, kernel

_EPSILON = float(np.finfo(float).eps)


class Edges(NamedTuple):
    """The edges that a tour may still use. The LP's own have bounds; those in reserve are free."""

    in_lp: Array
    lower: Array
    upper: Array
    reserve: Array


class Prices(NamedTuple):
    """A bound on every tour over the edges, and reduced costs that err on the low side."""

    bound: float
    in_lp: Array
    reserve: Array


def price(distances: Array, edges: Edges, cuts: Cuts, duals: Array, exact_below: float) -> Prices:
    """`duals` are the LP's, degree equations first. Reduced costs above `exact_below` may be rough."""
    n = len(distances)
    active = np.flatnonzero(duals[n:] > 0)
    cut_duals = duals[n:][active]
    city_duals = duals[:n] - np.einsum("c,cn->n", cut_duals, cuts.shifts[active])
    labels, reach = _by_city(cuts.labels, active, cut_duals)
    in_lp = _reduced_costs(distances, edges.in_lp, labels, reach, city_duals, cut_duals, math.inf)
    reserve = _reduced_costs(distances, edges.reserve, labels, reach, city_duals, cut_duals, exact_below)
    terms = np.concatenate(
        [
            2 * city_duals,
            cut_duals * cuts.rhs[active],
            in_lp * np.where(in_lp < 0, edges.upper, edges.lower),
            reserve[reserve < 0],
        ]
    )
    bound = float(terms.sum() - (len(terms) + 4) * _EPSILON * np.abs(terms).sum())
    return Prices(bound if math.isfinite(bound) else -math.inf, in_lp, reserve)


@kernel
def _by_city(labels: Array, active: Array, cut_duals: Array) -> tuple[Array, Array]:
    """The active cuts' labels, a row a city, and the most that each city lets them take off an edge."""
    n = labels.shape[1]
    by_city, reach = np.zeros((n, len(active)), np.int64), np.zeros(n)
    for cut in range(len(active)):
        for city in range(n):
            by_city[city, cut] = labels[active[cut], city]
            reach[city] += cut_duals[cut] * count_ones(by_city[city, cut] & SETS)
    return by_city, reach


@kernel
def _reduced_costs(
    distances: Array,
    edges: Array,
    labels: Array,
    reach: Array,
    city_duals: Array,
    cut_duals: Array,
    exact_below: float,
) -> Array:
    reduced = np.zeros(len(edges))
    rounding = (len(cut_duals) + 8) * _EPSILON
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        before_cuts = distances[a, b] - city_duals[a] - city_duals[b]
        from_cuts = reach[a] + reach[b]
        if before_cuts - from_cuts < exact_below:
            from_cuts = 0.0
            for cut in range(len(cut_duals)):
                if labels[a, cut] != labels[b, cut]:
                    from_cuts += cut_duals[cut] * coefficient(labels[a, cut], labels[b, cut])
        magnitude = abs(distances[a, b]) + abs(city_duals[a]) + abs(city_duals[b]) + from_cuts
        reduced[edge] = before_cuts - from_cuts - rounding * magnitude
    return reduced
