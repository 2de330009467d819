"""The linear programme: degree equations and cuts over a changing set of edges, on one warm HiGHS."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import highspy
import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.cuts import Cuts
from gnnkit.tsp.branch_and_cut.pricing import Edges, Prices, price
from gnnkit.tsp.branch_and_cut.support import TOLERANCE

_OPTIONS: dict[str, bool | int | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    # Devex pricing: steepest-edge weights would be computed anew after every change of the rows.
    "simplex_dual_edge_weight_strategy": 1,
}
_NO_LIMIT = 2**31 - 1
_PROBE_ITERATIONS = 30
_TYPICAL_COST = 100.0  # of a tour's edge as HiGHS sees it, whatever the instance's unit
_IDLE_ROUNDS = 2
# Reduced costs, in typical distances, at which an edge enters and leaves the LP.
_ENTER_BELOW, _LEAVE_ABOVE = 0.02, 0.2


@dataclass(frozen=True)
class Subproblem:
    """All that is needed to take up a branch of the search."""

    edges: Edges
    cuts: Cuts
    basis: Any = None

    @property
    def nbytes(self) -> int:
        return self.cuts.labels.nbytes + self.cuts.shifts.nbytes + sum(each.nbytes for each in self.edges)

    def with_edge_fixed(self, column: int, value: int) -> "Subproblem":
        lower, upper = self.edges.lower.copy(), self.edges.upper.copy()
        lower[column] = upper[column] = value
        return Subproblem(self.edges._replace(lower=lower, upper=upper), self.cuts, self.basis)


class Optimum(NamedTuple):
    value: float  # as HiGHS reports it: good for steering, no proof
    x: Array
    duals: Array
    slack: Array


class Relaxation:
    edges: Edges
    cuts: Cuts

    def __init__(self, distances: Array, typical_distance: float) -> None:
        self._distances, self._n = distances, len(distances)
        self._typical_distance = typical_distance
        self._unit = typical_distance / _TYPICAL_COST
        self._highs: Any = highspy.Highs()  # its type stubs lack getDualRay
        for option, value in _OPTIONS.items():
            self._highs.setOptionValue(option, value)
        self.solves = 0

    def load(self, subproblem: Subproblem) -> None:
        self._highs.clearModel()
        self.edges, self.cuts = subproblem.edges, subproblem.cuts[:0]
        self._idle = np.zeros(0, np.int64)
        degree, nothing = np.full(self._n, 2.0), np.zeros(0, np.int32)
        self._highs.addRows(self._n, degree, degree, 0, np.zeros(self._n, np.int32), nothing, np.zeros(0))
        self._add_columns(self.edges.in_lp, self.edges.lower, self.edges.upper)
        self.add_cuts(subproblem.cuts)
        if subproblem.basis is not None:
            self._highs.setBasis(subproblem.basis)

    def save(self) -> Subproblem:
        return Subproblem(self.edges, self.cuts, self._highs.getBasis())

    def solve(self) -> Optimum | None:
        """None if HiGHS finds the LP infeasible, or fails."""
        self.solves += 1
        self._highs.run()
        status = self._highs.getModelStatus()
        if status not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible):
            self._highs.clearSolver()
            self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = self._highs.getSolution()
        return Optimum(
            self._highs.getObjectiveValue() * self._unit,
            np.array(solution.col_value),
            np.array(solution.row_dual) * self._unit,
            np.array(solution.row_value[self._n :]) - self.cuts.shifted_rhs,
        )

    def price(self, optimum: Optimum, best_length: int) -> Prices:
        exact_below = min(max(best_length - optimum.value, 0.0), self._typical_distance)
        return price(self._distances, self.edges, self.cuts, optimum.duals, exact_below)

    def price_infeasibility(self) -> Prices | None:
        """Prices under HiGHS's certificate with every distance 0: a positive bound rules out any tour."""
        _, has_ray, ray = self._highs.getDualRay()
        if not has_ray:
            return None
        return price(np.zeros_like(self._distances), self.edges, self.cuts, np.asarray(ray), 0.0)

    def probe(self, column: int, value: int, basis: Any) -> float:
        """An estimate of the LP's value with one edge fixed."""
        self.solves += 1
        self._highs.setOptionValue("simplex_iteration_limit", _PROBE_ITERATIONS)
        self._highs.changeColBounds(column, value, value)
        self._highs.setBasis(basis)
        self._highs.run()
        infeasible = self._highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible
        estimate = np.inf if infeasible else self._highs.getObjectiveValue() * self._unit
        self._highs.changeColBounds(column, 0, 1)
        self._highs.setOptionValue("simplex_iteration_limit", _NO_LIMIT)
        return estimate

    def add_cuts(self, cuts: Cuts) -> None:
        if len(cuts):
            starts, columns, values = cuts.rows(self.edges.in_lp)
            no_limit = np.full(len(cuts), highspy.kHighsInf)
            self._highs.addRows(len(cuts), cuts.shifted_rhs, no_limit, len(values), starts, columns, values)
            self.cuts += cuts
            self._idle = np.concatenate([self._idle, np.zeros(len(cuts), np.int64)])

    def drop_slack_cuts(self, optimum: Optimum, *, at_once: bool) -> None:
        """Rows with slack are basic, so the basis survives."""
        self._idle = np.where(optimum.slack > 1e-4, self._idle + 1, 0)
        dropped = self._idle >= (1 if at_once else _IDLE_ROUNDS)
        if dropped.any():
            rows = self._n + np.flatnonzero(dropped)
            self._highs.deleteRows(len(rows), rows.astype(np.int32))
            self.cuts, self._idle = self.cuts[~dropped], self._idle[~dropped]

    def fix_edges(self, prices: Prices, gap: float) -> Prices:
        """Settle each edge whose other value would raise the bound by over `gap`. Returns the prices left."""
        in_lp, lower, upper, reserve = self.edges
        settled = np.flatnonzero((lower < upper) & (np.abs(prices.in_lp) > gap))
        if len(settled):
            lower, upper = lower.copy(), upper.copy()
            lower[settled] = upper[settled] = prices.in_lp[settled] < 0
            self._highs.changeColsBounds(
                len(settled), settled.astype(np.int32), lower[settled], upper[settled]
            )
        possible = prices.reserve <= gap
        self.edges = Edges(in_lp, lower, upper, reserve.compress(possible, axis=0))
        return prices._replace(reserve=prices.reserve[possible])

    def exchange_edges(self, prices: Prices, droppable: Array) -> None:
        """Bring the cheapest edges of the reserve into the LP, and take dear or excluded ones out."""
        _, lower, upper, _ = self.edges
        cheap = np.flatnonzero(prices.reserve < _ENTER_BELOW * self._typical_distance)
        entering = cheap[np.argsort(prices.reserve[cheap], kind="stable")[: self._n]]
        # A positive reduced cost shows that the column is not basic.
        dear = prices.in_lp > np.where(upper == 0, TOLERANCE, _LEAVE_ABOVE) * self._typical_distance
        self._exchange(entering, dear & (lower == 0) & droppable)

    def _exchange(self, entering: Array, leaving: Array) -> None:
        in_lp, lower, upper, reserve = self.edges
        if leaving.any():
            columns = np.flatnonzero(leaving).astype(np.int32)
            self._highs.deleteCols(len(columns), columns)
        zeros, ones = np.zeros(len(entering)), np.ones(len(entering))
        if len(entering):
            self._add_columns(reserve[entering], zeros, ones)
        self.edges = Edges(
            np.concatenate([in_lp[~leaving], reserve[entering]]),
            np.concatenate([lower[~leaving], zeros]),
            np.concatenate([upper[~leaving], ones]),
            np.concatenate([np.delete(reserve, entering, axis=0), in_lp[leaving & (upper == 1)]]),
        )

    def widen(self, infeasibility: Prices | None) -> None:
        """Bring in edges for an infeasible LP: first the short ones that break its certificate."""
        reserve = self.edges.reserve
        lengths = self._distances[reserve[:, 0], reserve[:, 1]]
        useless = (
            np.zeros(len(reserve), bool) if infeasibility is None else infeasibility.reserve > -TOLERANCE
        )
        self._exchange(np.lexsort([lengths, useless])[: self._n], np.zeros(len(self.edges.in_lp), bool))

    def _add_columns(self, edges: Array, lower: Array, upper: Array) -> None:
        costs = self._distances[edges[:, 0], edges[:, 1]] / self._unit
        starts, rows, values = self.cuts.columns(edges)
        self._highs.addCols(len(edges), costs, lower, upper, len(values), starts, rows, values)
