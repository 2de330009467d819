"""TSPLIB's format for symmetric instances (Reinelt 1995)."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.data.records import Array
from gnnkit.files.archives import Archive, Limits
from gnnkit.tsp.instance import Instance, Metric, check_distances, check_size
from gnnkit.tsp.lines import Line, read_lines

_METRICS = ("EUC_2D", "CEIL_2D", "ATT", "GEO", "EXPLICIT")
_DESCRIPTIVE = ("NAME", "COMMENT", "NODE_COORD_TYPE", "DISPLAY_DATA_TYPE")
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")
_KEYWORDS = ("TYPE", "DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT", *_DESCRIPTIVE, *_SECTIONS, "EOF")
_KEYWORD_LINE = re.compile(r"(?!(?:nan|inf|infinity)\b)([a-z]\w*)\s*:?\s*(.*)", re.IGNORECASE)

# Which cells are listed, row by row. A triangle by columns is the opposite triangle by rows.
_LAYOUTS: dict[str, Callable[[Array, Array], Array]] = {
    "FULL_MATRIX": lambda row, column: (row >= 0) & (column >= 0),
    "UPPER_ROW": np.less,
    "LOWER_ROW": np.greater,
    "UPPER_DIAG_ROW": np.less_equal,
    "LOWER_DIAG_ROW": np.greater_equal,
    "UPPER_COL": np.greater,
    "LOWER_COL": np.less,
    "UPPER_DIAG_COL": np.greater_equal,
    "LOWER_DIAG_COL": np.less_equal,
}


@dataclass
class _Entry:
    """A keyword's line, what follows the keyword there, and a section's lines of data."""

    keyword: str
    line: Line
    value: str
    data: list[Line] = field(default_factory=list)

    def one_of(self, choices: Iterable[str]) -> str:
        word = (self.value.split() or [""])[0].upper()
        if word not in choices:
            known = ", ".join(choices)
            raise self.line.error(
                f"{self.keyword} {self.value[:40]!r} is not supported; gnnkit reads {known}"
            )
        return word


def read_tsplib(path: str | PathLike[str]) -> Instance:
    """The instance in one TSPLIB file, which may be gzipped."""
    with Archive([Path(path)], Limits()) as archive:
        member = archive.require("*")
        return parse_tsplib(read_lines(member), str(member))


def is_tsplib(first_line: Line) -> bool:
    match = _KEYWORD_LINE.match(first_line.text)
    return match is not None and (match[1].upper() in _KEYWORDS or ":" in first_line.text)


def parse_tsplib(lines: Iterable[Line], path: str) -> Instance:
    entries = _entries(lines)

    def required(keyword: str) -> _Entry:
        if keyword not in entries:
            raise InputError(f"it has no {keyword}", path=path)
        return entries[keyword]

    cities = _dimension(required("DIMENSION"))
    metric = cast(Metric, required("EDGE_WEIGHT_TYPE").one_of(_METRICS))
    if metric == "EXPLICIT":
        layout = required("EDGE_WEIGHT_FORMAT").one_of(_LAYOUTS)
        drawing = entries.get("DISPLAY_DATA_SECTION") or entries.get("NODE_COORD_SECTION")
        points = _coordinates(drawing, cities) if drawing else np.zeros((cities, 2))
        instance = Instance(points, metric, _matrix(required("EDGE_WEIGHT_SECTION"), layout, cities))
    elif "EDGE_WEIGHT_SECTION" in entries:
        raise entries["EDGE_WEIGHT_SECTION"].line.error(
            f"a matrix needs EDGE_WEIGHT_TYPE EXPLICIT, not {metric}"
        )
    else:
        instance = Instance(_coordinates(required("NODE_COORD_SECTION"), cities), metric)
    check_distances(instance.all_distances(), path)
    return instance


def _entries(lines: Iterable[Line]) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    entry = None
    for line in lines:
        match = _KEYWORD_LINE.fullmatch(line.text)
        if "EOF" in entries and line.text.upper() != "EOF":
            raise line.error("there is more after EOF; a TSPLIB file holds one instance")
        if match is None:
            if entry is None or entry.keyword not in _SECTIONS:
                raise line.error(f"{line.text[:40]!r} is neither a keyword nor inside a section")
            entry.data.append(line)
            continue
        entry = _Entry(match[1].upper(), line, match[2])
        if entry.keyword == "FIXED_EDGES_SECTION":
            raise line.error("fixed edges are not supported")
        if entry.keyword not in _KEYWORDS:
            raise line.error(f"unknown keyword {match[1][:40]!r}. {suggest(match[1], _KEYWORDS)}")
        if entry.keyword in entries and entry.keyword not in (*_DESCRIPTIVE, "EOF"):
            raise line.error(
                f"{entry.keyword} was already given in line {entries[entry.keyword].line.number}"
            )
        # These two are judged at once, before a large file is read to its end. ATSP is let through so
        # that the error can name a pair of cities.
        if entry.keyword == "TYPE" and entry.value.upper() != "ATSP":
            entry.one_of(["TSP"])
        if entry.keyword == "DIMENSION":
            _dimension(entry)
        if entry.keyword in _SECTIONS and entry.value:
            entry.data.append(line._replace(text=entry.value))
        entries[entry.keyword] = entry
    return entries


def _dimension(entry: _Entry) -> int:
    cities = int(entry.line.numbers([entry.value], "DIMENSION", whole=True)[0])
    if cities < 1:
        raise entry.line.error(f"DIMENSION must be at least 1, not {cities}")
    check_size(cities, entry.line.path, entry.line.number)
    return cities


def _coordinates(section: _Entry, cities: int) -> Array:
    points = np.full((cities, 2), np.nan)
    for line in section.data:
        words = line.text.split()
        if len(words) != 3:
            raise line.error(f"expected a city's number and two coordinates, not {line.text[:60]!r}")
        city = int(line.numbers(words[:1], "the city number", whole=True)[0])
        if not 1 <= city <= cities:
            raise line.error(f"city {city} is not one of 1 to {cities}, the DIMENSION")
        if not np.isnan(points[city - 1, 0]):
            raise line.error(f"city {city} is listed twice")
        points[city - 1] = line.numbers(words[1:], "the coordinate")
    if len(section.data) < cities:
        missing = np.isnan(points[:, 0]).argmax() + 1
        raise section.line.error(
            f"{section.keyword} lists {len(section.data)} cities, but DIMENSION is {cities}; "
            f"city {missing} is missing"
        )
    return points


def _matrix(section: _Entry, layout: str, cities: int) -> Array:
    listed = _LAYOUTS[layout](np.arange(cities)[:, None], np.arange(cities))
    rows = [line.numbers(line.text.split(), "the distance", whole=True) for line in section.data]
    counts = [len(row) for row in rows]
    if sum(counts) != listed.sum():
        raise section.line.error(
            f"{section.keyword} has {sum(counts)} numbers, "
            f"but {layout} needs {listed.sum()} for {cities} cities"
        )
    matrix, line_of = np.zeros((cities, cities)), np.zeros((cities, cities), np.int64)
    matrix[listed] = np.concatenate([[], *rows])
    line_of[listed] = np.repeat(np.arange(len(rows)), counts)
    np.fill_diagonal(matrix, 0)  # files put anything there, such as 9999
    for a, b in np.argwhere(matrix < 0)[:1]:
        raise section.data[line_of[a, b]].error(f"d({a + 1},{b + 1}) = {matrix[a, b]:.0f} is negative")
    matrix = np.where(listed, matrix, matrix.T)
    for a, b in np.argwhere(matrix != matrix.T)[:1]:
        raise section.data[line_of[b, a]].error(
            f"the matrix is asymmetric: d({a + 1},{b + 1}) = {matrix[a, b]:.0f}, but d({b + 1},{a + 1}) = "
            f"{matrix[b, a]:.0f}; only symmetric instances are supported"
        )
    return matrix


def format_tsplib(instance: Instance) -> str:
    """The text of an instance with whole-number distances. Any metric but EUC_2D becomes a matrix."""
    if instance.metric == "EUC_2D":
        body = ["EDGE_WEIGHT_TYPE: EUC_2D", "NODE_COORD_SECTION"]
        body += [f"{city} {x!r} {y!r}" for city, (x, y) in enumerate(instance.points.tolist(), 1)]
    else:
        body = ["EDGE_WEIGHT_TYPE: EXPLICIT", "EDGE_WEIGHT_FORMAT: FULL_MATRIX", "EDGE_WEIGHT_SECTION"]
        body += [" ".join(map(str, row)) for row in instance.all_distances().astype(np.int64).tolist()]
    return "\n".join(["NAME: instance", "TYPE: TSP", f"DIMENSION: {len(instance)}", *body, "EOF", ""])
