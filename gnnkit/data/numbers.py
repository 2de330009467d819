"""Text files that hold a row of numbers on each line, as TU sets and index files do."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.cells import Decimal, is_gap
from gnnkit.data.records import Array
from gnnkit.files.archives import Member
from gnnkit.files.text import read_lines

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_LARGEST = {True: 2**53, False: float(np.finfo(np.float64).max)}
_LONGEST_TITLE = 20  # lines
_BLOCK = 1 << 22  # characters
_BETWEEN_DECIMAL_COMMAS = r"\s*,\s+| +"


def _lines(member: Member) -> Iterator[tuple[int, str]]:
    """The lines that hold anything, with their numbers."""
    for number, line in enumerate(read_lines(member), 1):
        if line.strip().strip(",;"):
            yield number, line.strip()


def read_rows(
    member: Member, *, whole: bool, decimal: Decimal = "point", skip: int = 0
) -> Iterator[tuple[int, list[float]]]:
    """Each line's number and values, after the first `skip` lines that hold anything."""
    for number, line in islice(_lines(member), skip, None):
        cells = _cells(line, decimal)
        if whole and decimal == "comma":
            cells = [re.sub(r",0+\b", "", cell) for cell in cells]
        yield number, [_value(cell, whole, member, number, column) for column, cell in enumerate(cells, 1)]


def _cells(line: str, decimal: Decimal) -> list[str]:
    """Beside semicolons or tabs, and within quotes, a comma is a decimal one."""
    values = line.rstrip(",;")
    if ";" in line:
        return values.split(";")
    if "," not in line or re.search(r'[\d"]\t', line):
        return values.split()
    if re.fullmatch(r'[^"]*("[^"]{0,99}"\s*(,[^"]*|$))+', values):
        return next(csv.reader([values], skipinitialspace=True))
    return re.split(_BETWEEN_DECIMAL_COMMAS, values.rstrip()) if decimal == "comma" else values.split(",")


def _title(member: Member) -> list[str]:
    """The lines of text above the first row. A line with a number or a gap for a cell is a bad row."""

    def is_text(line: str) -> bool:
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", line.rstrip(",;"))]
        first = cells[0].partition(" ")[0]
        is_value = is_gap(first) or first.lower() in ("nan", "inf", "infinity")
        return not is_value and bool(re.match(r"[^\W\d]|#", first)) and not any(map(_NUMBER.fullmatch, cells))

    head = [line for _, line in islice(_lines(member), _LONGEST_TITLE + 1)]
    title = list(takewhile(is_text, head))
    if len(title) == len(head):
        return []
    # Where spaces part the values, `l 2` above `2 1` is a mistyped row.
    row, above = head[len(title)].split(), title[-1].split() if title else []
    is_row = (
        len(above) == len(row) and all(map(_NUMBER.fullmatch, row)) and any(map(_NUMBER.fullmatch, above))
    )
    return title[:-1] if is_row else title


def _refuse_doubtful_commas(member: Member, whole: bool, skip: int) -> None:
    """`1,5` is one number or two. Any line that cannot have decimal commas settles it for the file."""
    value = r"[+-]?\d+(,0+)?" if whole else r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?"
    doubtful, first = re.compile(rf"{value}(({_BETWEEN_DECIMAL_COMMAS}){value})*\s*,*"), None
    for number, line in islice(_lines(member), skip, None):
        if not doubtful.fullmatch(line):
            return
        if first is None and (found := re.search(r"[+-]?\d+,\d+", line)):
            first = number, found[0]
    if first:
        raise InputError(
            f"{first[1][:40]!r} could be one number or two, and no line settles it. "
            "For one, add --set decimal=comma; for two, --set decimal=point",
            path=str(member),
            line=first[0],
        )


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
    title: list[str]  # the lines of text above the rows

    def __len__(self) -> int:
        return len(self.values)

    def error(self, row: int, cause: str, column: int | None = None) -> InputError:
        line, _ = next(islice(_lines(self.member), len(self.title) + row, None))
        return InputError(cause, path=str(self.member), line=line, column=column)


def _blocks(member: Member) -> Iterator[list[str]]:
    """Many lines at once, which spares a Python step for each. Any fault is a ValueError."""
    with member.open() as stream, io.TextIOWrapper(stream, member.encoding) as text:
        while block := text.read(_BLOCK):
            if len(rest := text.readline(_BLOCK)) == _BLOCK or "\0" in block + rest:
                raise ValueError("not lines of text")
            yield (block + rest).split("\n")


def read_table(member: Member, *, whole: bool, width: int | None = None, decimal: Decimal = "point") -> Table:
    """Equally long rows of finite numbers: int64 if `whole`, else float64."""
    dtype = np.int64 if whole else np.float64
    title = _title(member)
    if decimal == "auto":
        _refuse_doubtful_commas(member, whole, len(title))
    try:
        with warnings.catch_warnings(action="ignore"):
            values = np.loadtxt(
                chain.from_iterable(_blocks(member)), dtype, delimiter=",", comments=None, ndmin=2
            )
        fits = width in (None, values.shape[1]) and (decimal != "comma" or values.shape[1] == 1)
        if fits and (np.abs(values) <= _LARGEST[whole]).all():
            return Table(values, member, title)
    except ValueError:
        pass
    # The slower reading takes more spellings, and knows where a fault is.
    rows = []
    for number, row in read_rows(member, whole=whole, decimal=decimal, skip=len(title)):
        width = width or len(row)
        if len(row) != width:
            raise InputError(f"{len(row)} values, where {width} are expected", path=str(member), line=number)
        rows.append(row)
    return Table(np.array(rows, dtype).reshape(len(rows), width or 1), member, title)
