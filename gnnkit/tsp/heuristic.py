"""Good tours, quickly: a greedy start, then 3-opt local search with double-bridge kicks.

A tour in the making is a (2, n) array: the cities in order, and each city's place in that order.
"""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.kernels import kernel

_ORDER, _PLACE = 0, 1
_LONGEST_KICKED_SEGMENT = 30


def find_tour(
    distances: Array, ranked_edges: Array, neighbours: Array, kicks: int, rng: np.random.Generator
) -> Array:
    """A tour that starts from the first edges that fit, and tries moves towards `neighbours` only."""
    n = len(distances)
    order = _greedy_tour(distances, ranked_edges)
    longest = min(_LONGEST_KICKED_SEGMENT, (n - 2) // 3)
    plans = np.column_stack([rng.integers(n, size=kicks), rng.integers(1, longest + 1, size=(kicks, 3))])
    tour = np.stack([order, np.argsort(order)])
    return _kick_and_descend(distances, neighbours, tour, plans)[_ORDER]


@kernel
def first_neighbours(n: int, ranked_edges: Array, width: int) -> Array:
    """Each city's first `width` partners among the edges, padded with -1."""
    neighbours = np.empty((n, width), np.int64)
    neighbours.fill(-1)
    filled = np.zeros(n, np.int64)
    for edge in range(len(ranked_edges)):
        for end in range(2):
            city = ranked_edges[edge, end]
            if filled[city] < width:
                neighbours[city, filled[city]] = ranked_edges[edge, 1 - end]
                filled[city] += 1
    return neighbours


@kernel
def _greedy_tour(distances: Array, ranked_edges: Array) -> Array:
    """Take every edge that keeps a set of paths, then walk from each path's end to the nearest other."""
    n = len(distances)
    degree = np.zeros(n, np.int64)
    partners = np.zeros(n, np.int64)  # their sum, from which one gives the other
    far_end = np.arange(n)
    for edge in range(len(ranked_edges)):
        a, b = ranked_edges[edge, 0], ranked_edges[edge, 1]
        if degree[a] < 2 and degree[b] < 2 and far_end[a] != b:
            beyond_a, beyond_b = far_end[a], far_end[b]
            far_end[beyond_a], far_end[beyond_b] = beyond_b, beyond_a
            degree[a] += 1
            degree[b] += 1
            partners[a] += b
            partners[b] += a
    order = np.zeros(n, np.int64)
    placed = last = 0
    while placed < n:
        city = -1
        for other in range(n):
            if degree[other] < 2 and (city < 0 or distances[last, other] < distances[last, city]):
                city = other
        stop, last = far_end[city], 0
        degree[city] = degree[stop] = 2
        while True:
            order[placed] = city
            placed += 1
            last, city = city, partners[city] - last
            if last == stop:
                break
    return order


@kernel
def _kick_and_descend(distances: Array, neighbours: Array, tour: Array, plans: Array) -> Array:
    n = len(distances)
    best = np.zeros((2, n), np.int64)
    pending = np.arange(n)
    is_pending = np.zeros(n, np.int64)
    is_pending.fill(1)
    touched = np.zeros(8, np.int64)
    waiting, excess = n, 0
    for attempt in range(len(plans) + 1):
        gain = 0
        if attempt > 0:
            gain = _double_bridge(distances, tour, plans[attempt - 1], touched)
            excess = -gain
        changed = attempt > 0
        while changed or waiting:
            for slot in range(8 if changed else 0):
                if not is_pending[touched[slot]]:
                    is_pending[touched[slot]] = 1
                    pending[waiting] = touched[slot]
                    waiting += 1
            waiting -= 1
            is_pending[pending[waiting]] = 0
            gain = _improve_at(distances, neighbours, tour, pending[waiting], touched)
            excess -= gain
            changed = gain > 0
        source, target = (tour, best) if excess <= 0 else (best, tour)
        for row in range(2):
            for place in range(n):
                target[row, place] = source[row, place]
    return best


@kernel
def _double_bridge(distances: Array, tour: Array, plan: Array, touched: Array) -> int:
    """Put three consecutive segments in the opposite order, which no 3-opt move undoes. Returns the gain."""
    n = len(distances)
    place = plan[0]
    for joint in range(4):
        place += plan[joint] if joint else 0
        touched[2 * joint] = tour[_ORDER, place % n]
        touched[2 * joint + 1] = tour[_ORDER, (place + 1) % n]
    a, b, c, d = touched[0], touched[1], touched[2], touched[3]
    e, f, g, h = touched[4], touched[5], touched[6], touched[7]
    _exchange(tour, a, b, g, h)
    _exchange(tour, a, g, f, e)
    _exchange(tour, g, e, d, c)
    _exchange(tour, e, c, b, h)
    removed = distances[a, b] + distances[c, d] + distances[e, f] + distances[g, h]
    return removed - distances[a, f] - distances[g, d] - distances[e, b] - distances[c, h]


@kernel
def _improve_at(distances: Array, neighbours: Array, tour: Array, t1: int, touched: Array) -> int:
    """Make the first improving 2-opt or 3-opt move that breaks an edge of `t1`, and return its gain.

    The names are Lin and Kernighan's: t1-t2, t3-t4 and t5-t6 leave; t2-t3, t4-t5 and t6-t1 enter.
    """
    for step in range(-1, 2, 2):
        t2 = _beside(tour, t1, step)
        for i in range(neighbours.shape[1]):
            t3 = neighbours[t2, i]
            if t3 < 0 or distances[t2, t3] >= distances[t1, t2] or t3 == _beside(tour, t2, step):
                continue
            t3_distance = _steps_between(tour, t2, t3, step)
            for turn in range(-1, 2, 2):
                t4 = _beside(tour, t3, turn * step)
                opened = distances[t1, t2] - distances[t2, t3] + distances[t3, t4]
                if turn < 0 and opened > distances[t1, t4]:
                    _exchange(tour, t1, t2, t4, t3)
                    _note(touched, t1, t2, t3, t4, t1, t1)
                    return opened - distances[t1, t4]
                for j in range(neighbours.shape[1]):
                    t5 = neighbours[t4, j]
                    if t5 < 0 or t5 == t3 or t5 == t1 or distances[t4, t5] >= opened:  # noqa: SIM109
                        continue
                    inside = _steps_between(tour, t2, t5, step) < t3_distance
                    for last_turn in range(-1, 2, 2):
                        if turn < 0:
                            closes = inside == (last_turn > 0)
                        else:
                            closes = inside and (last_turn > 0 or t5 != t2)
                        if not closes:
                            continue
                        t6 = _beside(tour, t5, last_turn * step)
                        gain = opened - distances[t4, t5] + distances[t5, t6] - distances[t1, t6]
                        if gain > 0:
                            _note(touched, t1, t2, t3, t4, t5, t6)
                            _three_opt(tour, touched, turn, last_turn)
                            return gain
    return 0


@kernel
def _note(touched: Array, t1: int, t2: int, t3: int, t4: int, t5: int, t6: int) -> None:
    touched[0], touched[1], touched[2], touched[3], touched[4], touched[5] = t1, t2, t3, t4, t5, t6
    touched[6] = touched[7] = t1


@kernel
def _three_opt(tour: Array, touched: Array, turn: int, last_turn: int) -> None:
    t1, t2, t3, t4, t5, t6 = touched[0], touched[1], touched[2], touched[3], touched[4], touched[5]
    if turn < 0:
        _exchange(tour, t1, t2, t4, t3)
        _exchange(tour, t1, t4, t6, t5)
    elif last_turn < 0:
        _exchange(tour, t1, t2, t6, t5)
        _exchange(tour, t2, t5, t3, t4)
    else:
        _exchange(tour, t1, t2, t3, t4)
        _exchange(tour, t1, t3, t6, t5)
        _exchange(tour, t3, t5, t2, t4)


@kernel
def _exchange(tour: Array, a: int, b: int, c: int, d: int) -> None:
    """Replace a-b and c-d, which point the same way round, by a-c and b-d."""
    n = tour.shape[1]
    if _beside(tour, a, 1) != b:
        a, b, c, d = b, a, d, c
    left, right = tour[_PLACE, b], tour[_PLACE, c]
    length = (right - left) % n + 1
    if 2 * length > n:
        left, right, length = tour[_PLACE, d], tour[_PLACE, a], n - length
    for _ in range(length // 2):
        first, second = tour[_ORDER, left], tour[_ORDER, right]
        tour[_ORDER, left], tour[_ORDER, right] = second, first
        tour[_PLACE, second], tour[_PLACE, first] = left, right
        left = left + 1 if left + 1 < n else 0
        right = right - 1 if right else n - 1


@kernel
def _beside(tour: Array, city: int, step: int) -> int:
    place = tour[_PLACE, city] + step
    return tour[_ORDER, place if place < tour.shape[1] else 0]


@kernel
def _steps_between(tour: Array, first: int, second: int, step: int) -> int:
    steps = (tour[_PLACE, second] - tour[_PLACE, first]) * step
    return steps if steps >= 0 else steps + tour.shape[1]
