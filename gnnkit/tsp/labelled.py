"""The text format of Joshi et al. and successors: `x1 y1 ... xn yn output t1 ... tn t1` on each line."""

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.instance import Instance, canonical
from gnnkit.tsp.lines import Line


def parse_labelled(line: Line, *, keep_tour: bool) -> tuple[Instance, Array | None]:
    """A line's points and, if it is to be kept, its tour in canonical form."""
    before, marker, after = line.text.lower().partition("output")
    words = before.split()
    coordinates = line.numbers(words, "the coordinate")
    if not marker and len(words) <= 3:
        raise line.error(
            "expected TSPLIB's keywords, or a whole instance on each line: x1 y1 ... output t1 ..."
        )
    if keep_tour and not after:
        raise line.error(
            "there is no `output` and tour after the coordinates. Is the file cut short? "
            "If it has no labels, add --set solve_again=true"
        )
    if len(words) % 2 or not words:
        raise line.error(f"there are {len(words)} coordinates, but each city needs two")
    instance = Instance(coordinates.reshape(-1, 2))
    return instance, _tour(line, after.split(), len(instance)) if keep_tour else None


def _tour(line: Line, words: list[str], cities: int) -> Array:
    steps = line.numbers(words, "the tour's city", whole=True)
    if len(steps) == cities + 1:
        if steps[0] != steps[-1]:
            raise line.error(f"the tour starts at city {steps[0]:.0f} but ends at city {steps[-1]:.0f}")
        steps = steps[:-1]
    if len(steps) != cities:
        raise line.error(f"the tour has {len(steps)} numbers, but {cities} cities need {cities + 1}")
    outside = steps[(steps < 1) | (steps > cities)]
    if len(outside):
        raise line.error(f"the tour names city {outside[0]:.0f}, but they are numbered from 1 to {cities}")
    tour = steps.astype(np.int64) - 1
    visits = np.bincount(tour)
    if visits.max() > 1:
        raise line.error(f"the tour visits city {visits.argmax() + 1} more than once")
    return canonical(tour)
