"""Reading a text file of numbers line by line, with errors that say where."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array
from gnnkit.files import text
from gnnkit.files.archives import Member
from gnnkit.tsp.instance import LARGEST_COORDINATE


class Line(NamedTuple):
    path: str
    number: int
    text: str

    def error(self, cause: str) -> InputError:
        return InputError(cause, path=self.path, line=self.number)

    def numbers(self, words: Sequence[str], what: str, *, whole: bool = False) -> Array:
        """Some of the line's words as finite numbers. `what` names one of them, for the error."""
        with suppress(ValueError):
            values = np.array(words, dtype=np.float64)
            is_plain = "_" not in self.text and (np.abs(values) <= LARGEST_COORDINATE).all()
            if is_plain and not (whole and (values % 1).any()):
                return values
        return np.array([self._number(word, what, whole) for word in words])

    def _number(self, word: str, what: str, whole: bool) -> float:
        try:
            value = float(word.replace("_", " _"))  # Python alone would read 1_0 as 10
        except ValueError:
            hint = "; use spaces between numbers and a point for decimals" if {",", ";"} & set(word) else ""
            raise self.error(f"{what} {word[:40]!r} is not a number{hint}") from None
        if not math.isfinite(value):
            raise self.error(f"{what} {word[:40]!r} is not finite")
        if abs(value) > LARGEST_COORDINATE:
            raise self.error(f"{what} {word[:40]!r} is over the limit of {LARGEST_COORDINATE:g}")
        if whole and not value.is_integer():
            raise self.error(f"{what} {word[:40]!r} is not a whole number")
        return value


def read_lines(member: Member) -> Iterator[Line]:
    """The lines that hold anything, stripped, without the whole file in memory."""
    for number, line in enumerate(text.read_lines(member), 1):
        if stripped := line.strip().removesuffix("\x1a"):
            yield Line(str(member), number, stripped)
