import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.tsp import read_tsplib
from gnnkit.tsp.labelled import parse_labelled
from gnnkit.tsp.lines import Line
from gnnkit.tsp.tsplib import format_tsplib

TRIANGLE = (
    "NAME: t\nTYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\n"
    "NODE_COORD_SECTION\n1 0 0\n2 3 0\n3 0 4\nEOF\n"
)
MATRIX = (
    "TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\n"
    "EDGE_WEIGHT_SECTION\n0 3 4\n3 0 5\n4 5 0\nEOF\n"
)


def read(content):
    Path("a.tsp").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tsplib("a.tsp")


def test_published_tours_have_their_published_lengths(real_data):
    with (real_data / "tsplib/optima.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["has_opt_tour"] == "1"]
    assert len(rows) == 17
    for row in rows:
        instance = read_tsplib(real_data / f"tsplib/{row['name']}.tsp")
        words = (real_data / f"tsplib/{row['name']}.opt.tour").read_text().split("TOUR_SECTION")[1].split()
        assert instance.tour_length(np.array(words[: len(instance)], int) - 1) == int(row["optimum"])


@pytest.mark.parametrize(
    ("metric", "point", "distance"),
    [
        ("EUC_2D", "2.5 0", 3),
        ("EUC_2D", "2.49 0", 2),
        ("CEIL_2D", "2.01 0", 3),
        ("CEIL_2D", "3 4", 5),
        ("ATT", "30 10", 10),
        ("ATT", "31 10", 11),
        ("GEO", "0 1.30", 167),  # a degree and a half of the equator
        ("GEO", "0 -1.30", 167),
    ],
)
def test_rounding(metric, point, distance):
    instance = read(f"DIMENSION: 2\nEDGE_WEIGHT_TYPE: {metric}\nNODE_COORD_SECTION\n1 0 0\n2 {point}")
    assert instance.all_distances().tolist() == [[0, distance], [distance, 0]]


@pytest.mark.parametrize(
    ("layout", "numbers"),
    {
        "FULL_MATRIX": "9999 12 13 14 12 9999 23 24 13 23 9999 34 14 24 34 9999",
        "UPPER_ROW": "12 13 14 23 24 34",
        "LOWER_ROW": "12 13 23 14 24 34",
        "UPPER_DIAG_ROW": "0 12 13 14 0 23 24 0 34 0",
        "LOWER_DIAG_ROW": "0 12 0 13 23 0 14 24 34 0",
        "UPPER_COL": "12 13 23 14 24 34",
        "LOWER_COL": "12 13 14 23 24 34",
        "UPPER_DIAG_COL": "0 12 0 13 23 0 14 24 34 0",
        "LOWER_DIAG_COL": "0 12 13 14 0 23 24 0 34 0",
    }.items(),
)
def test_matrix_layouts(layout, numbers):
    header = f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n"
    distances = read(header + numbers.replace(" 23", "\n23")).all_distances()
    assert distances.tolist() == [[0, 12, 13, 14], [12, 0, 23, 24], [13, 23, 0, 34], [14, 24, 34, 0]]


@pytest.mark.parametrize(
    "content",
    [
        MATRIX,
        TRIANGLE.lower(),
        TRIANGLE.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
        TRIANGLE.replace("\n", "\r"),
        TRIANGLE.replace(" ", "\t").encode("utf-16"),
        TRIANGLE.replace(":", " :").removesuffix("EOF\n"),
        TRIANGLE.replace(":", "").replace("SECTION", "SECTION:"),
        TRIANGLE.replace("1 0 0\n2 3 0", "002 3.0e+00 -0\n1 .0 0."),
        ("COMMENT: Grötschel\nCOMMENT: 2\n" + TRIANGLE).encode("latin-1"),
        gzip.compress(TRIANGLE.encode(), mtime=0),
    ],
    ids=range(10),
)
def test_spellings(content):
    assert read(content).all_distances().tolist() == [[0, 3, 4], [3, 0, 5], [4, 5, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.tsp: it has no DIMENSION"),
        (TRIANGLE.replace("2 3 0", "2 nan 0"), "line 7: the coordinate 'nan' is not finite"),
        (TRIANGLE.replace("2 3 0", "2 1e999 0"), "line 7: the coordinate '1e999' is not finite"),
        (TRIANGLE.replace("2 3 0", "2 3,5 0"), "line 7: .*'3,5' is not a number.*point for decimals"),
        (TRIANGLE.replace("2 3 0", "2 3_0 0"), "line 7: .*'3_0' is not a number"),
        (TRIANGLE.replace("2 3 0", "2 3"), "line 7: expected a city's number and two coordinates"),
        (TRIANGLE.replace("2 3 0", "2 3 0 1"), "line 7: expected"),
        (TRIANGLE.replace("2 3 0", "1 3 0"), "line 7: city 1 is listed twice"),
        (TRIANGLE.replace("2 3 0", "0 3 0"), "line 7: city 0 is not one of 1 to 3"),
        (TRIANGLE.replace("2 3 0", "2 3e12 0"), "cities 1 and 2 are 3000000000000 apart"),
        (TRIANGLE.replace("2 3 0\n", ""), "line 5: .*lists 2 cities, but DIMENSION is 3; city 2 is missing"),
        (TRIANGLE.replace(": 3", ": 0"), "line 3: DIMENSION must be at least 1"),
        (TRIANGLE.replace(": 3", ": many"), "line 3: DIMENSION 'many' is not a number"),
        (
            TRIANGLE.replace(": 3", ": 1000000000"),
            "line 3: 1000000000 cities are more than the limit of 2000",
        ),
        (TRIANGLE.replace("DIMENSION", "DIMENSON"), "line 3: unknown keyword .*Did you mean 'DIMENSION'"),
        (TRIANGLE.replace("NAME: t", "DIMENSION: 2"), "line 3: DIMENSION was already given in line 1"),
        (TRIANGLE.replace("EUC_2D", "MAN_2D"), "line 4: EDGE_WEIGHT_TYPE 'MAN_2D' is not supported"),
        (TRIANGLE.replace(": TSP", ": CVRP"), "line 2: TYPE 'CVRP' is not supported"),
        (TRIANGLE.replace("NODE_COORD_SECTION\n", ""), "line 5: '1 0 0' is neither"),
        (TRIANGLE.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"), "line 9: fixed edges"),
        (TRIANGLE + TRIANGLE, "line 10: there is more after EOF"),
        (
            MATRIX.replace("3 0 5", "7 0 5"),
            r"line 7: the matrix is asymmetric: d\(1,2\) = 3, but d\(2,1\) = 7",
        ),
        (MATRIX.replace("4 5 0", "4 6 0").replace(": TSP", ": ATSP"), r"line 8: .*asymmetric: d\(2,3\)"),
        (MATRIX.replace("5", "-5"), r"line 7: d\(2,3\) = -5 is negative"),
        (MATRIX.replace("5", "5.5"), "line 7: the distance '5.5' is not a whole number"),
        (MATRIX.replace("3 0 5", "inf 0 5"), "line 7: the distance 'inf' is not finite"),
        (MATRIX.replace("4 5 0", "4 5"), "line 5: .*has 8 numbers, but FULL_MATRIX needs 9"),
        (MATRIX.replace("EXPLICIT", "EUC_2D"), "line 5: a matrix needs EDGE_WEIGHT_TYPE EXPLICIT"),
    ],
    ids=lambda value: value[-30:],
)
def test_malformed_tsplib(content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content)
    assert str(refusal.value).startswith("a.tsp")


@given(st.sampled_from([TRIANGLE, MATRIX]), st.integers(0, 110), st.text("0-.e: \nX", max_size=3))
def test_damage_is_refused_or_read_but_never_a_crash(content, place, junk):
    try:
        distances = read(content[:place] + junk + content[place + 2 :]).all_distances()
    except InputError as error:
        assert str(error).startswith("a.tsp")
    else:
        assert np.array_equal(distances, distances.T)


@pytest.mark.parametrize(
    "content", [TRIANGLE.replace("3 0\n", "2.4999999999 0\n"), MATRIX], ids=["points", "matrix"]
)
def test_what_is_written_reads_back(content):
    instance = read(content)
    assert np.array_equal(read(format_tsplib(instance)).all_distances(), instance.all_distances())


@pytest.mark.parametrize("tour", ["1 2 4 3 1", "4 2 1 3 4", "2 4 3 1"])
def test_a_labelled_line(tour):
    instance, kept = parse_labelled(Line("a.txt", 1, f"0 0 1 0 0 1.0 1 1e0 output {tour}"), keep_tour=True)
    assert instance.points.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert kept.tolist() == [0, 1, 3, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 1 0 0 1", "no `output`"),
        ("0 0 1 0 0 1 output", "no `output` and tour"),
        ("0.5 0.5", "a whole instance on each line"),
        ("0 0 1 0 0 output 1 2 1", "5 coordinates"),
        ("output 1 1", "0 coordinates"),
        ("0 0 1 inf 0 1 output 1 2 3 1", "'inf' is not finite"),
        ("0 0 1 1e38 0 1 output 1 2 3 1", "over the limit"),
        ("0 0 1 0 0 1 output 1 2", "2 numbers, but 3 cities need 4"),
        ("0 0 1 0 0 1 output 1 2 3 2", "starts at city 1 but ends at city 2"),
        ("0 0 1 0 0 1 output 0 1 2 0", "city 0, but they are numbered from 1 to 3"),
        ("0 0 1 0 0 1 output 1 2 2 1", "city 2 more than once"),
        ("0 0 1 0 0 1 output 1 2.5 3 1", "not a whole number"),
    ],
)
def test_malformed_lines(text, cause):
    with pytest.raises(InputError, match=f"a.txt, line 7: .*{cause}"):
        parse_labelled(Line("a.txt", 7, text), keep_tour=True)
