"""Text files that hold a row of numbers on each line, as TU sets and index files do."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.archives import Member
from gnnkit.data.records import Array
from gnnkit.data.text import read_lines

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_LARGEST = {True: 2**53, False: float(np.finfo(np.float32).max)}


def _lines(member: Member) -> Iterator[tuple[int, str]]:
    """The lines that hold anything, with their numbers."""
    for number, line in enumerate(read_lines(member), 1):
        if line.strip().strip(",;"):
            yield number, line.strip()


def read_rows(member: Member, *, whole: bool) -> Iterator[tuple[int, list[float]]]:
    """Each line's number and values. Commas part the values; failing those, semicolons or spaces."""
    for number, line in _lines(member):
        # Beside semicolons or tabs, a comma inside a value is a decimal one.
        separator = ";" if ";" in line else "," if "," in line and not re.search(r"\d\t", line) else None
        cells = line.rstrip(",;").split(separator)
        yield number, [_value(cell, whole, member, number, column) for column, cell in enumerate(cells, 1)]


def _value(cell: str, whole: bool, member: Member, line: int, column: int) -> float:
    text = cell.strip().strip('"').strip()
    spelled = text if whole else text.replace(",", ".")
    value = float(spelled) if _NUMBER.fullmatch(spelled) else math.nan
    if not abs(value) <= _LARGEST[whole] or (whole and not value.is_integer()):
        cause = f"{text[:40]!r} is not a {'whole' if whole else 'finite'} number"
        raise InputError(cause, path=str(member), line=line, column=column)
    return value


@dataclass(frozen=True)
class Table:
    values: Array  # rows by columns
    member: Member

    def __len__(self) -> int:
        return len(self.values)

    def error(self, row: int, cause: str, column: int | None = None) -> InputError:
        line = next(number for at, (number, _) in enumerate(_lines(self.member)) if at == row)
        return InputError(cause, path=str(self.member), line=line, column=column)


def read_table(member: Member, *, whole: bool, width: int | None = None) -> Table:
    """Equally long rows of finite numbers: int64 if `whole`, else float64."""
    dtype = np.int64 if whole else np.float64
    try:
        with warnings.catch_warnings(action="ignore"):
            values = np.loadtxt(read_lines(member), dtype, delimiter=",", comments=None, ndmin=2)
        if width in (None, values.shape[1]) and (np.abs(values) <= _LARGEST[whole]).all():
            return Table(values, member)
    except ValueError:
        pass
    # The slower reading takes more spellings, and knows where a fault is.
    rows = []
    for number, row in read_rows(member, whole=whole):
        width = width or len(row)
        if len(row) != width:
            raise InputError(f"{len(row)} values, where {width} are expected", path=str(member), line=number)
        rows.append(row)
    return Table(np.array(rows, dtype).reshape(len(rows), width or 1), member)
