"""Cells that hold several numbers, such as `0.3, 0.27` or `[1 0 0]`, each read as so many columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from gnnkit.data.cells import is_gap, is_number
from gnnkit.datasets.user.tables.table import Table

_SAMPLE = 50
_BRACKETED = re.compile(r"(?:tensor\(|array\(|c(?=\())?[\[({](.*?)[\])}](?:(?:, *dtype=[\w.]+)?\))?", re.S)
_SEPARATORS = [re.compile(each) for each in (r"\s*[;|]\s*", r",\s+", r"\s+", ",")]
_ONE_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")  # with thousands separators
_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


def spread_vectors(table: Table, positions: Iterable[int]) -> dict[int, list[int]]:
    """For each of these columns that holds vectors, the new columns of its numbers."""
    samples: dict[int, list[str]] = {at: [] for at in positions if table.headings[at]}
    waiting = set(samples)
    for number, row in enumerate(table.rows()):
        for at in waiting:
            if not is_gap(text := row.cells[at].strip()):
                samples[at].append(text)
        if number >= _SAMPLE and not (waiting := {at for at in waiting if not samples[at]}):
            break
    widths = {at: _width(texts) for at, texts in samples.items()}
    return {at: _spread(table, at, width) for at, width in widths.items() if width}


def spread_for(table: Table, columns: Sequence[str]) -> None:
    """Make the columns, named as `feat[0]`, that a run took from vectors."""
    headings = (vector_heading(name) for name in columns if table.find(name) is None)
    for heading, width in Counter(filter(None, headings)).items():
        _spread(table, table.require(heading), width)


def vector_heading(column: str) -> str | None:
    """`feat` for `feat[0]`."""
    return element[1] if (element := _ELEMENT.fullmatch(column)) else None


def _elements(text: str) -> list[str]:
    inside = (bracketed[1] if (bracketed := _BRACKETED.fullmatch(text)) else text).strip().rstrip(",")
    return next((each.split(inside) for each in _SEPARATORS if each.search(inside)), [inside])


def _width(texts: Sequence[str]) -> int:
    """0 unless most cells are lists of numbers, and one at least cannot be a single number."""
    sample = ((text, _elements(text)) for text in texts[:_SAMPLE])
    lists = [
        (text, elements)
        for text, elements in sample
        if all(is_number(each) or is_gap(each) for each in elements) and (len(elements) > 1 or text[0] == "[")
    ]
    if 2 * len(lists) <= min(len(texts), _SAMPLE):
        return 0
    if all(is_number(text) or _ONE_NUMBER.fullmatch(text) for text, _ in lists):
        return 0
    return Counter(len(elements) for _, elements in lists).most_common(1)[0][0]


def _spread(table: Table, position: int, width: int) -> list[int]:
    heading = table.headings[position]
    names = [f"{heading}[{number}]" for number in range(width)]
    return table.derive(names, partial(_numbers, position, heading, width))


def _numbers(position: int, heading: str, width: int, cells: Sequence[str]) -> list[str]:
    if is_gap(text := cells[position].strip()):
        return [""] * width
    if len(elements := _elements(text)) != width:
        raise ValueError(f"{heading!r} should hold {width} numbers, and is {text[:40]!r}")
    return elements
