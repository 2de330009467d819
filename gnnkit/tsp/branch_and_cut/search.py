"""Branch and cut over integer distances.

A branch is given up only when a bound from `pricing` shows that it holds no tour shorter than the best
one by a whole unit. Nothing depends on the clock, so the same distances always give the same tour.
"""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from gnnkit.core.errors import GnnkitError
from gnnkit.core.seeds import stream
from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.branching import Brancher
from gnnkit.tsp.branch_and_cut.cuts import Cuts
from gnnkit.tsp.branch_and_cut.pricing import Edges, Prices
from gnnkit.tsp.branch_and_cut.relaxation import Optimum, Relaxation, Subproblem
from gnnkit.tsp.branch_and_cut.violated_cuts import Separator, first_cuts
from gnnkit.tsp.heuristic import find_tour, first_neighbours

_NEAREST, _NEAREST_IN_LP, _FAVOURED = 8, 4, 5
# Kicks of the heuristic for each city: before any LP, guided by the root's LP, and by a branch's.
_FIRST_KICKS, _ROOT_KICKS, _BRANCH_KICKS = 1.0, 2.0, 0.5
_ROOT_ROUNDS_PER_TOUR = 8
# Cutting has stalled when this many rounds close less than this share of the gap.
_STALL_ROUNDS = 3
_ROOT_STALL, _BRANCH_STALL = 0.05, 0.1
_WIDE_GAP = 0.02
_NO_CHANGE = 1e-3  # in units of distance
_FRONTIER_BYTES = 250e6


class _Branch(NamedTuple):
    bound: float
    number: int
    subproblem: Subproblem


def branch_and_cut(distances: Array, max_lp_solves: int | None = None) -> tuple[Array, int]:
    """The best tour of five or more cities, and a lower bound, which is its length unless work ran out."""
    search = _Search(distances, math.inf if max_lp_solves is None else max_lp_solves)
    bound = search.run()
    return search.tour, bound


class _Search:
    def __init__(self, distances: Array, max_lp_solves: float) -> None:
        self.distances, self.n, self.max_lp_solves = distances, len(distances), max_lp_solves
        self.rng = stream(0, "tsp search")
        self.nearest = _nearest_neighbours(distances, min(_NEAREST, self.n - 1))
        edges = np.column_stack([np.arange(self.n).repeat(self.nearest.shape[1]), self.nearest.ravel()])
        ranked = edges[np.argsort(distances[edges[:, 0], edges[:, 1]], kind="stable")]
        self.tour = find_tour(distances, ranked, self.nearest, int(_FIRST_KICKS * self.n), self.rng)
        self.length = self._length_of(self.tour)
        self.lp = Relaxation(distances, max(self.length / self.n, 1.0))
        self.separator = Separator(self.n, self.rng)
        self.brancher = Brancher(distances)
        self.numbers = itertools.count()

    def run(self) -> int:
        """Take the weakest branch first, which needs the fewest; go depth first while memory is short."""
        two_nearest = np.take_along_axis(self.distances, self.nearest[:, :2], axis=1)
        frontier = [_Branch(int(two_nearest.sum()) / 2, next(self.numbers), self._whole_problem())]
        dive: list[_Branch] = []
        while (frontier or dive) and self.lp.solves < self.max_lp_solves:
            branch = dive.pop() if dive else heapq.heappop(frontier)
            if self._is_hopeless(branch.bound):
                continue
            for child in self._explore(branch):
                if len(frontier) * child.subproblem.nbytes > _FRONTIER_BYTES:
                    dive.append(child)
                else:
                    heapq.heappush(frontier, child)
        return min([self.length, *(math.ceil(branch.bound) for branch in frontier + dive)])

    def _is_hopeless(self, bound: float) -> bool:
        return bound > self.length - 1

    def _whole_problem(self) -> Subproblem:
        chosen = np.zeros((self.n, self.n), bool)
        np.put_along_axis(chosen, self.nearest[:, :_NEAREST_IN_LP], True, axis=1)
        chosen[self.tour, np.roll(self.tour, 1)] = True
        chosen |= chosen.T
        in_lp, reserve = (np.column_stack(np.nonzero(np.triu(each, 1))) for each in (chosen, ~chosen))
        edges = Edges(in_lp, np.zeros(len(in_lp)), np.ones(len(in_lp)), reserve)
        return Subproblem(edges, first_cuts(self.distances, self.tour, in_lp))

    def _explore(self, branch: _Branch) -> list[_Branch]:
        """Cut and price until the branch is settled or progress stalls. Returns what is left of it."""
        lp, bound, is_root = self.lp, branch.bound, branch.number == 0
        lp.load(branch.subproblem)
        bounds: list[float] = []
        highest = -math.inf
        while lp.solves < self.max_lp_solves:
            optimum = lp.solve()
            if optimum is None:
                if self._prove_infeasible_or_widen():
                    return []
                continue
            prices = lp.price(optimum, self.length)
            bound = max(bound, prices.bound)
            if self._is_hopeless(bound):
                return []
            # While the LP lacks many useful edges, its progress says nothing about the cuts.
            if optimum.value - prices.bound < 0.1 * abs(self.length - optimum.value) + _NO_CHANGE:
                bounds.append(bound)
            cuts = self._next_cuts(optimum, prices, bounds, _ROOT_STALL if is_root else _BRANCH_STALL)
            if cuts is None or (is_root and lp.solves % _ROOT_ROUNDS_PER_TOUR == 0):
                self._follow_lp(optimum, prices, _ROOT_KICKS if is_root else _BRANCH_KICKS)
                # n edges fixed at 1 leave one candidate, which has just been tried.
                if self._is_hopeless(bound) or lp.edges.lower.sum() == self.n:
                    return []
            # Dropping rows and columns only after a rise rules out cycling.
            has_risen, highest = prices.bound > highest + _NO_CHANGE, max(highest, prices.bound)
            prices = lp.fix_edges(prices, self.length - 1 - prices.bound)
            if cuts is None:
                return self._split(optimum, bound)
            if has_risen:
                lp.drop_slack_cuts(optimum, at_once=False)
            lp.exchange_edges(prices, droppable=has_risen & self._is_off_tour(lp.edges.in_lp))
            lp.add_cuts(cuts)
        return [branch._replace(bound=bound)]

    def _next_cuts(self, optimum: Optimum, prices: Prices, bounds: list[float], stall: float) -> Cuts | None:
        """The cuts for another round, which may be wanted for its new edges alone. None if it is not."""
        rise = bounds[-1] - bounds[-1 - _STALL_ROUNDS] if len(bounds) > _STALL_ROUNDS else math.inf
        gap = self.length - max(bounds, default=0)
        has_stalled = rise < stall * gap
        # Among equal distances the bound stays flat however useful the subtour cuts are, and across
        # a wide gap branching is hopeless without them.
        if has_stalled and rise > _NO_CHANGE and gap < _WIDE_GAP * self.length:
            return None
        cuts = self.separator.violated(self.lp.edges.in_lp, optimum.x, subtours_only=has_stalled)
        return cuts if len(cuts) or prices.reserve.min(initial=0) < -_NO_CHANGE else None

    def _prove_infeasible_or_widen(self) -> bool:
        """Prove that the branch holds no tour, or else bring in the edges that may allow one."""
        prices = self.lp.price_infeasibility()
        if prices is not None and prices.bound > 0:
            return True
        if not len(self.lp.edges.reserve):
            raise GnnkitError("HiGHS failed on a linear programme of this instance; try --solver concorde")
        self.lp.widen(prices)
        return False

    def _split(self, optimum: Optimum, bound: float) -> list[_Branch]:
        self.separator.remember(self.lp.cuts[optimum.duals[self.n :] > 0])
        self.lp.drop_slack_cuts(optimum, at_once=True)
        subproblem = self.lp.save()
        if (subproblem.edges.lower == subproblem.edges.upper).all():
            return [_Branch(bound, next(self.numbers), subproblem)]
        column = self.brancher.choose(self.lp, subproblem, optimum, self.length - bound)
        return [
            _Branch(bound, next(self.numbers), subproblem.with_edge_fixed(column, each)) for each in (0, 1)
        ]

    def _follow_lp(self, optimum: Optimum, prices: Prices, kicks_per_city: float) -> None:
        """Look for a better tour among the edges that the LP favours. If its solution is a tour, take it."""
        in_lp, reserve = self.lp.edges.in_lp, self.lp.edges.reserve
        favoured = in_lp[np.lexsort([prices.in_lp, -optimum.x])]
        cheapest = np.argsort(prices.reserve, kind="stable")[: 3 * self.n]
        ranked = np.concatenate([favoured, reserve[cheapest]])
        neighbours = first_neighbours(self.n, ranked, _FAVOURED)
        tour = find_tour(self.distances, ranked, neighbours, int(kicks_per_city * self.n), self.rng)
        if (length := self._length_of(tour)) < self.length:
            self.tour, self.length = tour, length

    def _is_off_tour(self, edges: Array) -> Array:
        """The best tour's edges are kept in the LP, so that new cuts seldom make it infeasible."""
        places = np.argsort(self.tour)[edges]
        steps = np.abs(places[:, 0] - places[:, 1])
        return (steps != 1) & (steps != self.n - 1)

    def _length_of(self, tour: Array) -> int:
        return int(self.distances[tour, np.roll(tour, 1)].sum())


def _nearest_neighbours(distances: Array, count: int) -> Array:
    """Nearest first. Ties go to the cities that follow, so that repeated points do not share favourites."""
    n = len(distances)
    steps = (np.arange(n) - np.arange(n)[:, None]) % n
    keys = np.where(steps == 0, np.iinfo(np.int64).max, distances * n + steps)
    nearest = np.sort(np.partition(keys, count - 1, axis=1)[:, :count], axis=1)
    return (nearest + np.arange(n)[:, None]) % n
