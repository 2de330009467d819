"""A search space: for each setting, a list of values or a range."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose, normalise

_FORMS = "a list of values, { range = [LOW, HIGH] } or { log = [LOW, HIGH] }"
# These hold settings, so `model.args.range = [1, 2]` is an argument's list and no range.
_SECTIONS = ("model", "optim", "train", "data", "model.args", "train.sampler-args")
_DIGITS = 3


@dataclass(frozen=True)
class Choice:
    values: Sequence[Any]

    @property
    def written(self) -> object:
        return list(self.values)

    @property
    def telling(self) -> Sequence[Any]:
        """The values that show whether all of them can work."""
        return self.values

    @property
    def every(self) -> Sequence[Any] | None:
        return self.values

    def index(self, value: object) -> int:
        """Python takes 1 for True, and a layer need not."""
        return list(map(repr, self.values)).index(repr(value))

    def find(self, value: object) -> list[Any]:
        """`value` as this axis spells it, if it holds it."""
        return [each for each in self.values if each == value][:1]

    def including(self, value: object) -> "Choice":
        return self if self.find(value) else Choice([*self.values, value])


@dataclass(frozen=True)
class Range:
    """Both ends belong to it. If both are `int`s, it holds whole numbers."""

    low: float
    high: float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def written(self) -> object:
        return {"log" if self.log else "range": [self.low, self.high]}

    @property
    def telling(self) -> Sequence[Any]:
        """Two neighbours show a width that must be a multiple of something."""
        return sorted({self.low, self.low + self.whole, self.high})

    @property
    def every(self) -> Sequence[Any] | None:
        return range(int(self.low), int(self.high) + 1) if self.whole else None

    def find(self, value: object) -> list[Any]:
        return [value] if isinstance(value, (int, float)) and self.low <= value <= self.high else []

    def including(self, value: float) -> "Range":
        return Range(min(self.low, value), max(self.high, value), self.log)

    def rounded(self, value: float) -> float:
        """Short enough to print in a paper and to type again."""
        if self.whole:
            return value
        scale = min(self.high - self.low, value if self.log else math.inf)
        return min(max(round(value, _DIGITS - 1 - math.floor(math.log10(scale))), self.low), self.high)


Axis = Choice | Range
Space = Mapping[str, Axis]
Point = dict[str, Any]

DEFAULT_SPACE: Space = {
    "optim.lr": Range(1e-4, 1e-2, log=True),
    "optim.weight_decay": Choice([0.0, 1e-5, 1e-4, 1e-3]),
    "model.dropout": Range(0.0, 0.5),
}


def written_axes(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Each setting's dotted name and what stands there, whether or not TOML took the dots for tables."""
    for name, value in table.items():
        key = prefix + name
        if not isinstance(value, Mapping):
            setting, _, last = key.rpartition(".")
            is_range = last in ("log", "range") and setting and normalise(setting) not in _SECTIONS
            yield (setting, {last: value}) if is_range else (key, value)
        elif normalise(key) in _SECTIONS or any(isinstance(each, Mapping) for each in value.values()):
            yield from written_axes(value, f"{key}.")
        else:
            yield key, value


def read_axis(key: str, written: object) -> Axis:
    if isinstance(written, list) and written:
        try:
            spellings = [json.dumps(each, allow_nan=False) for each in written]
        except (TypeError, ValueError):
            raise InputError(f"{key} takes finite numbers, text or lists, not {written!r}") from None
        if any(isinstance(each, Mapping) for each in written):
            raise InputError(f"{key} must be {_FORMS}, not a list of tables")
        if repeated := [each for each in spellings if spellings.count(each) > 1]:
            raise InputError(f"{key} holds {repeated[0]} twice")
        return Choice(written)
    if not isinstance(written, Mapping) or len(written) != 1:
        hint = "" if isinstance(written, (list, Mapping)) else "; a single value belongs under [set]"
        raise InputError(f"{key} must be {_FORMS}, not {written!r}{hint}")
    ((name, ends),) = written.items()
    log = choose(name, ("range", "log"), f"kind of range for {key}:") == "log"
    numbers = isinstance(ends, list) and all(type(e) in (int, float) and math.isfinite(e) for e in ends)
    if not numbers or len(ends) != 2:
        raise InputError(f"the range of {key} must be two finite numbers, [LOW, HIGH], not {ends!r}")
    if ends[0] >= ends[1]:
        raise InputError(f"the range of {key} must go from low to high, not from {ends[0]} to {ends[1]}")
    if log and ends[0] <= 0:
        raise InputError(f"the log range of {key} must lie above 0; to try 0, give a list of values")
    return Range(ends[0], ends[1], log)


def size_of(space: Space) -> float:
    """How many points it holds."""
    return math.prod(math.inf if axis.every is None else len(axis.every) for axis in space.values())
