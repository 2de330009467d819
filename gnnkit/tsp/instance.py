"""A set of cities with its metric, and what is true of any tour through it."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array

MAX_CITIES = 2000
MAX_DISTANCE = 10**9
LARGEST_COORDINATE = 1e37  # so that every distance fits a float32
RESOLUTION = 10**6

# PLANE is the exact Euclidean distance. The others are TSPLIB's, whose distances are whole numbers.
Metric = Literal["PLANE", "EUC_2D", "CEIL_2D", "ATT", "GEO", "EXPLICIT"]


@dataclass(frozen=True, eq=False)
class Instance:
    points: Array  # (n, 2); beside a matrix they are only for drawing, and may all be 0
    metric: Metric = "PLANE"
    matrix: Array | None = None

    @classmethod
    def from_points(cls, points: ArrayLike) -> Self:
        try:
            checked = np.array(points, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"points must be an array of numbers: {error}") from error
        if checked.ndim != 2 or checked.shape[1] != 2 or not len(checked):
            raise InputError(f"points must have shape (n, 2) with n of at least 1, not {checked.shape}")
        wrong = np.flatnonzero(~(np.abs(checked) <= LARGEST_COORDINATE).all(axis=1))
        if len(wrong):
            raise InputError(
                f"point {wrong[0]} is {tuple(checked[wrong[0]].tolist())}; "
                f"coordinates must be finite, and at most {LARGEST_COORDINATE:g} in size"
            )
        return cls(checked)

    def __len__(self) -> int:
        return len(self.points)

    def distance(self, first: Array, second: Array) -> Array:
        """Between cities given by number, in the instance's own metric. The arrays broadcast."""
        if self.matrix is not None:
            return self.matrix[first, second].astype(np.float64)
        if self.metric == "GEO":
            return np.where(first == second, 0.0, _kilometres(self.points, first, second))
        dx, dy = (axis[first] - axis[second] for axis in self.points.T)
        squared = dx * dx + dy * dy
        match self.metric:
            case "EUC_2D":
                return np.floor(np.sqrt(squared) + 0.5)
            case "CEIL_2D":
                return np.ceil(np.sqrt(squared))
            case "ATT":
                return np.ceil(np.sqrt(squared / 10))
        return np.sqrt(squared)

    def all_distances(self) -> Array:
        cities = np.arange(len(self))
        return self.distance(cities[:, None], cities)

    def tour_length(self, tour: Array) -> float:
        return math.fsum(self.distance(tour, np.roll(tour, -1)))

    def without_repeats(self) -> tuple["Instance", Array]:
        """The distinct points, and which of them stands in for each city.

        In the plane, some shortest tour visits a point's copies in a row. Under TSPLIB's rounding a
        second visit can be a shortcut, so those instances stay whole.
        """
        if self.metric != "PLANE":
            return self, np.arange(len(self))
        _, firsts, copy_of = np.unique(self.points, axis=0, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        return Instance(self.points[kept]), np.searchsorted(kept, firsts[copy_of.ravel()])

    def rounded(self) -> "Instance":
        """The instance that is solved: one whose distances are whole numbers.

        Points in the plane are scaled so that the longer side of their bounding box is `RESOLUTION`.
        """
        if self.metric != "PLANE":
            return self
        shifted = self.points - self.points.min(axis=0)
        return Instance(shifted / (shifted.max() or 1.0) * RESOLUTION, "EUC_2D")


def _kilometres(points: Array, first: Array, second: Array) -> Array:
    """TSPLIB's GEO: degrees.minutes of latitude and longitude, with its own pi and radius of the Earth."""
    degrees = np.trunc(points)
    latitude, longitude = (3.141592 * (degrees + 5 * (points - degrees) / 3) / 180).T
    q1 = np.cos(np.abs(longitude[first] - longitude[second]))
    q2 = np.cos(np.abs(latitude[first] - latitude[second]))
    q3 = np.cos(latitude[first] + latitude[second])
    return np.floor(6378.388 * np.arccos(np.clip(0.5 * ((1 + q1) * q2 - (1 - q1) * q3), -1, 1)) + 1)


def check_size(cities: int, path: str | None = None, line: int | None = None) -> None:
    if cities > MAX_CITIES:
        cause = f"{cities} cities are more than the limit of {MAX_CITIES} for an exact solution"
        raise InputError(cause, path=path, line=line)


def check_distances(distances: Array, path: str | None = None) -> None:
    if not ((distances >= 0) & (distances == distances.T) & (distances == np.floor(distances))).all():
        raise InputError("distances must be symmetric whole numbers, none of them negative", path=path)
    if distances.max() > MAX_DISTANCE:
        first, second = np.unravel_index(distances.argmax(), distances.shape)
        raise InputError(
            f"cities {first + 1} and {second + 1} are {distances.max():.0f} apart, over the limit of "
            f"{MAX_DISTANCE}; use a larger unit",
            path=path,
        )


def is_tour(order: Array, cities: int) -> bool:
    return np.array_equal(np.sort(order), np.arange(cities))


def canonical(tour: Array) -> Array:
    """The same cycle from city 0, towards the lower-numbered of its two neighbours."""
    tour = np.roll(tour, -int(np.argmin(tour))).astype(np.int64)
    return np.roll(tour[::-1], 1) if len(tour) > 2 and tour[1] > tour[-1] else tour
