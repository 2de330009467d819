"""What a sheet's columns hold, numbers or categories, and the value of each cell."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gnnkit.data.precision import number_dtype
from gnnkit.data.schema import MISSING_CLASS
from gnnkit.files.sheets import Row, Sheet

Decimal = Literal["auto", "point", "comma"]
Read = Callable[[str], Any]  # raises ValueError with the cause

MOST_CATEGORIES = 1000

# `Na` is sodium and `none` may be a class, so those are gaps only among numbers.
_GAPS = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
_GAPS_AMONG_NUMBERS = frozenset({gap.lower() for gap in _GAPS} | {"none"})
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(rf"[+{_MINUS}-]?(?=[.,]?\d)\d*([.,]?)\d*(?:[eE][+-]?\d+)?", re.ASCII)
_MEANT_AS_NUMBER = re.compile(rf"[\s<>=~≤≥$€£('+{_MINUS}.,-]*(\d.*|inf|infinity|∞)", re.I | re.S)
_MAYBE_THOUSANDS = re.compile(rf"[+{_MINUS}-]?[1-9]\d{{0,2}}[.,]\d{{3}}")
_GROUPED = re.compile(rf"[+{_MINUS}-]?[1-9]\d{{0,2}}([.,'\s]\d{{3}})+([.,]\d+)?")
_WHOLE = re.compile(r"\+?(-?\d+)(?:\.0*|,00?)?")
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE]\+0\d")  # as NumPy and spreadsheets write it
_SCIENTIFIC_ID = re.compile(r"\d(\.\d+)?[eE]\+0\d")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{4}))([ T]\d\d?:\d\d.*)?")
_MARKS = {".": "point", ",": "comma"}


def is_gap(text: str) -> bool:
    return text in _GAPS


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def _value(number: str) -> float:
    return float(number.replace(",", ".").replace(_MINUS, "-"))


def category_name(text: str) -> str:
    """A gap is the category `""`, and a whole number is one category however it is written."""
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return "" if text in _GAPS else unicodedata.normalize("NFC", text)


def identifier(cell: str) -> str:
    """Ids are text, but an accent has two spellings, and programs save 7 as 7.0 or 7e+00."""
    text = unicodedata.normalize("NFC", cell.strip())
    if "+" in text and _SCIENTIFIC_ID.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def lookalikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Categories or ids that may be one, typed in two ways. They stay apart, as `Co` is not `CO`."""
    first: dict[str, str] = {}
    for name in names:
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if first.setdefault(plain, name) != name:
            yield first[plain], name


@dataclass
class Survey:
    """What one pass over a column found."""

    cells: int = 0
    numeric: bool = False  # one number is enough: text beside it is then an error, never a silent class
    names: set[str] = field(default_factory=set)  # complete unless there are over MOST_CATEGORIES
    marks: Counter[str] = field(default_factory=Counter)  # of the numbers that cannot be read two ways
    doubtful: dict[str, tuple[int, str]] = field(default_factory=dict)  # by mark, the first like 1,234
    counts: Counter[str] = field(default_factory=Counter)  # of `names`
    largest: float = 0.0  # in magnitude

    @property
    def dtype(self) -> str:
        """For its numbers, judged by the first thousand that differ and by the largest."""
        sample = [_value(name) for name in self.names if is_number(name)]
        return number_dtype(sample, [self.largest])

    @property
    def holds_dates(self) -> bool:
        return any(self.names) and all(map(_DATE.fullmatch, self.names - {""}))

    def see(self, text: str, line: int) -> None:
        self.cells += 1
        if len(self.names) <= MOST_CATEGORIES:
            self.names.add(name := category_name(text))
            self.counts[name] += 1
        number = _NUMBER.fullmatch(text)
        if number:
            self.largest = max(self.largest, abs(_value(text)))
        self.numeric = self.numeric or bool(number or _MEANT_AS_NUMBER.fullmatch(text))
        if number and (mark := number[1]):
            if _MAYBE_THOUSANDS.fullmatch(text):
                self.doubtful.setdefault(mark, (line, text))
            else:
                self.marks[mark] += 1


def dtype_of(columns: Iterable[Survey]) -> str:
    """For a field of these numeric columns."""
    return "float64" if any(column.dtype == "float64" for column in columns) else "float32"


def survey(sheet: Sheet, positions: Iterable[int]) -> dict[int, Survey]:
    surveys = {position: Survey() for position in positions}
    for row in sheet.rows() if surveys else ():
        for position, column in surveys.items() if not row.fault else ():
            column.see(row.cells[position].strip(), row.line)
    return surveys


def decimal_mark(sheet: Sheet, position: int, surveys: Mapping[int, Survey], setting: Decimal) -> str:
    """The mark that the column uses; failing that, the file's. `1,234` alone is taken only where usual."""
    if setting != "auto":
        return "." if setting == "point" else ","
    column = surveys[position]
    if column.marks:
        return column.marks.most_common(1)[0][0]
    elsewhere = {mark for other in surveys.values() for mark in other.marks}
    usual = elsewhere.pop() if len(elsewhere) == 1 else "," if sheet.delimiter == ";" else "."
    # An unused column may hold anything, such as the list `3,4`, so it can raise a doubt but settles none.
    if column.doubtful and (
        usual not in column.doubtful or (not elsewhere and _marks_of_unused(sheet, surveys) - {usual})
    ):
        mark, (line, text) = next(iter(column.doubtful.items()))
        raise sheet.error(
            f"{text!r} could be {text.replace(',', '.')} or {text.replace(mark, '')}. For the first, add "
            f"--set decimal={_MARKS[mark]}; for the second, save the file without thousands separators",
            line,
            position,
        )
    return usual


def _marks_of_unused(sheet: Sheet, surveys: Mapping[int, Survey]) -> set[str]:
    unused = survey(sheet, (at for at in range(len(sheet.headings)) if at not in surveys))
    return {mark for column in unused.values() for mark in column.marks}


def number_reader(mark: str, *, optional: bool, hint: str = "", dtype: str = "float64") -> Read:
    """`hint` ends the error about a cell of text."""
    largest = float(np.finfo(dtype).max)

    def read(text: str) -> float:
        number = _NUMBER.fullmatch(text)
        if number is None:
            if text.lower() not in _GAPS_AMONG_NUMBERS:
                raise ValueError(f"{text[:40]!r} {_why_no_number(text) or 'is not a number' + hint}")
            if not optional:
                raise ValueError("the value is missing, and this column may have no gaps")
            return math.nan
        if number[1] not in ("", mark):
            mixed = f"has a {_MARKS[number[1]]}, but the decimal mark is a {_MARKS[mark]}"
            raise ValueError(f"{text!r} {_why_no_number(text) or mixed}")
        value = _value(text)
        if abs(value) > largest:
            raise ValueError(f"{text[:40]!r} is not a finite number in {dtype}")
        return value

    return read


def _why_no_number(text: str) -> str | None:
    if _GROUPED.fullmatch(text):
        return "seems to have a thousands separator; save the numbers without them"
    meant = _MEANT_AS_NUMBER.fullmatch(text)
    return "is not a finite number" if meant and not meant[1][0].isdigit() else None


def category_reader(vocabulary: Sequence[str], otherwise: Read | None = None) -> Read:
    """A category's number. A cell outside the vocabulary is a gap, unless `otherwise` refuses it."""
    numbers = {name: number for number, name in enumerate(vocabulary)}

    def read(text: str) -> int:
        name = category_name(text)
        if name not in numbers and otherwise:
            otherwise(text)
        return numbers.get(name, MISSING_CLASS)

    return read


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Whole numbers by value, and then text."""
    return tuple(
        sorted(names, key=lambda n: (0, int(n), n) if re.fullmatch(r"-?[0-9]{1,18}", n) else (1, 0, n))
    )


def read_cells(sheet: Sheet, row: Row, readers: Sequence[tuple[int, Read]]) -> list[Any]:
    """The values at these positions, or an `InputError` that names the place."""
    if row.fault:
        raise sheet.error(row.fault, row.line)
    values = []
    for position, read in readers:
        try:
            values.append(read(row.cells[position].strip()))
        except ValueError as error:
            raise sheet.error(str(error), row.line, position) from error
    return values
