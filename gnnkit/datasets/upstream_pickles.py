"""What the importers of other projects' pickles share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array


@contextmanager
def expecting_layout(place: object, what: str) -> Iterator[None]:
    """A pickle may hold anything. Whatever goes wrong in taking it apart is a fault of that file."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{what} is not in the official layout: {fault}", path=str(place)) from error


def categories(values: Any, count: int, what: str) -> Array:
    given = np.asarray(values)
    wrong = given[(given < 0) | (given >= count) | (given != np.floor(given))]
    if wrong.size:
        raise ValueError(f"{what} {wrong[0]} is not one of 0 to {count - 1}")
    return given.astype(np.int64)


def square(matrix: Any, size: int) -> Array:
    if np.shape(matrix) != (size, size):
        raise ValueError(f"{size} nodes have a matrix of shape {np.shape(matrix)}")
    return np.asarray(matrix)
