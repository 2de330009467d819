"""`solve`: the one way to a tour, whichever solver finds it."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.names import choose
from gnnkit.data.records import Array
from gnnkit.tsp.concorde import FEWEST_CITIES, find_concorde
from gnnkit.tsp.instance import Instance, canonical, check_distances, check_size, is_tour

SOLVERS = ("auto", "builtin", "concorde")
_MOST_ENUMERATED = 4


@dataclass(frozen=True, eq=False)
class Solution:
    tour: Array  # every city once, from 0 towards its lower-numbered neighbour
    length: float  # of the closed tour, in the instance's own metric
    proven: bool  # that no tour is shorter in whole-number distances
    gap: float  # (length - lower bound) / length in those distances, so 0 if proven


def solve(
    points: ArrayLike | Instance,
    *,
    solver: str = "builtin",
    max_lp_solves: int | None = None,
    scratch: Path | None = None,
) -> Solution:
    """The shortest closed tour through an (n, 2) array of points in the plane, or through an `Instance`.

    `solver` is builtin, concorde, or auto, which is builtin as the faster. `max_lp_solves` limits the
    built-in solver's work; the tour may then be unproven. Concorde works in a new folder under `scratch`.
    """
    instance = points if isinstance(points, Instance) else Instance.from_points(points)
    check_size(len(instance))
    solver = choose_solver(solver, max_lp_solves)
    distinct, stand_in = instance.without_repeats()
    tour, gap = _shortest(distinct.rounded(), solver, max_lp_solves, scratch)
    tour = canonical(np.argsort(np.argsort(canonical(tour))[stand_in], kind="stable"))
    return Solution(tour, instance.tour_length(tour), gap == 0, gap)


def _shortest(rounded: Instance, solver: str, limit: int | None, scratch: Path | None) -> tuple[Array, float]:
    """A tour and its gap."""
    distances = rounded.all_distances()
    check_distances(distances)
    if len(rounded) <= _MOST_ENUMERATED:
        tours = (np.array([0, *rest]) for rest in itertools.permutations(range(1, len(rounded))))
        return min(tours, key=rounded.tour_length), 0.0
    if solver == "concorde" and len(rounded) >= FEWEST_CITIES and (concorde := find_concorde()):
        return concorde.solve(rounded, distances.astype(np.int64), scratch), 0.0

    from gnnkit.tsp.branch_and_cut.search import branch_and_cut

    distances = distances.astype(np.int64)
    tour, bound = branch_and_cut(distances, limit)
    length = rounded.tour_length(tour)
    if not is_tour(tour, len(rounded)) or bound > length:
        raise GnnkitError("the built-in solver's answer fails its own check; please report this instance")
    return tour, 0.0 if bound == length else (length - bound) / length


def choose_solver(name: str, max_lp_solves: int | None = None) -> str:
    """`builtin` or `concorde`, for any of `SOLVERS`."""
    name = choose(name, SOLVERS, "solver")
    if max_lp_solves is not None and max_lp_solves < 0:
        raise InputError(f"max_lp_solves must be at least 0, not {max_lp_solves}")
    if name != "concorde":
        return "builtin"
    if max_lp_solves is not None:
        raise InputError("Concorde cannot be limited by max_lp_solves; use --solver builtin")
    if not find_concorde():
        raise InputError(
            "Concorde was not found: there is no `concorde` program on the PATH, and pyconcorde is not "
            "installed. --solver builtin needs neither"
        )
    return name
