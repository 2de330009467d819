import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.data.numbers import read_table
from tests.data.builders import member_of

ROWS = st.lists(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3), min_size=1, max_size=5)
DIALECTS = [
    (", ", "."),
    (",", "."),
    (";", "."),
    (";", ","),
    ("\t", "."),
    ("\t", ","),
    (" ", "."),
    (",\t", "."),
]


@given(
    ROWS,
    st.sampled_from(DIALECTS),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_way_of_saving_gives_the_same_numbers(rows, dialect, ending, encoding):
    separator, point = dialect
    text = ending.join(separator.join(repr(value).replace(".", point) for value in row) for row in rows)
    assert read_table(member_of(text.encode(encoding)), whole=False).values.tolist() == rows


@given(st.text('0123456789,;.-e \t\nx"', max_size=20), st.booleans())
def test_any_text_is_read_or_refused_with_its_line(text, whole):
    try:
        table = read_table(member_of(text), whole=whole)
    except InputError as error:
        assert 1 <= error.line <= text.count("\n") + 1
    else:
        with_digits = [
            sum(any(map(str.isdigit, line)) for line in each) for each in (text.split("\n"), table.title)
        ]
        assert len(table) == with_digits[0] - with_digits[1]


@pytest.mark.parametrize(
    ("cell", "whole"),
    [
        ("abc", False),
        ("inf", False),
        ("nan", False),
        ("1e309", False),
        ("1_0", False),
        ("", False),
        ("1.5", True),
    ],
)
def test_a_bad_cell_is_named_with_line_and_column(cell, whole):
    with pytest.raises(InputError, match=f"file, line 3, column 2: '{cell}' is not a"):
        read_table(member_of(f"1, 2, 3\n\n4, {cell}, 6\n"), whole=whole)


def test_a_short_row_is_named():
    with pytest.raises(InputError, match="line 2: 1 values, where 2"):
        read_table(member_of("1, 2\n3\n"), whole=True)
