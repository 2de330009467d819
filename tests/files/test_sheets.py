import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.files.archives import Archive, Limits
from gnnkit.files.sheets import Sheet
from tests.files.workbooks import write_workbook


def read(path, key="key"):
    with Archive([Path(path)], Limits()) as archive:
        sheet = Sheet(archive.members[0], key)
        return sheet.headings, [row.fault or row.cells for row in sheet.rows()], " ".join(sheet.changes())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('key   size\n"a b"\t1\n  c 2  # the last\n', ""),
        ('# a key to "it\n# key size\n"a b" 1\n#c 3\n% more\nc 2\n', "2 comments"),
        ('key,size\na b,1\n# see,"this\n#and this\nc,2\n', "2 comments"),
        ("# made by hand\n" * 80 + "# key,size\na b,1\nc,2\n", "80 lines above"),
        ("key;size\na b;1\nkey;size\nc;2\n", "1 repeated header"),
    ],
)
def test_comments_and_white_space(text, said):
    Path("a.txt").write_text(text)
    headings, rows, changes = read("a.txt")
    assert (headings, rows) == (["key", "size"], [["a b", "1"], ["c", "2"]]) and said in changes


def test_a_value_may_start_like_a_comment():
    Path("a.csv").write_text('key,size\n#tag,1\n"# 2",2\n% yield,3\n')
    _, rows, changes = read("a.csv")
    assert [row[0] for row in rows] == ["#tag", "# 2", "% yield"] and "Read 3 lines" in changes


@settings(max_examples=8)
@given(st.lists(st.floats(-1e30, 1e30) | st.integers(-(10**12), 10**12), min_size=1, max_size=4))
def test_a_workbook_keeps_its_numbers(numbers):
    write_workbook("a.xlsx", data=[["Title"], [], ["key", "size"], *(["a;b", each] for each in numbers)])
    _, rows, _ = read("a.xlsx")
    assert [row[0] for row in rows] == ["a;b"] * len(numbers)
    assert [float(row[1]) for row in rows] == pytest.approx(numbers, rel=1e-15, abs=0)


def test_the_worksheet_with_the_header_is_read_and_the_others_are_named():
    table = [["key", "size"], ["a", 1], [None, 2]]
    write_workbook("a.xlsx", merged="A2:A3", data=table, notes=[["by hand"]], empty=[])
    assert read("a.xlsx")[1:] == ([["a", "1"], ["a", "2"]], "Read a.xlsx[data], and not 'notes'.")
    write_workbook("a.xlsx", old=table, new=table)
    with pytest.raises(InputError, match="'old' and 'new' could both be meant"):
        read("a.xlsx")


def test_a_formula_gives_its_stored_result_or_an_error():
    write_workbook("a.xlsx", data=[["key", "size"], ["a", "=1+2"]])
    with pytest.raises(InputError, match="cell B2 of 'data' was never computed"):
        read("a.xlsx")
    with zipfile.ZipFile("a.xlsx") as bare, zipfile.ZipFile("b.xlsx", "w") as computed:
        for name in bare.namelist():
            computed.writestr(name, bare.read(name).replace(b"</f>", b"</f><v>3</v>"))
    assert read("b.xlsx")[1] == [["a", "3"]]


def test_a_damaged_workbook_is_named():
    Path("a.xlsx").write_bytes(write_workbook("a.xlsx", data=[["key"]]).read_bytes()[:900])
    with pytest.raises(InputError, match=r"a\.xlsx: this is no \.xlsx workbook, or it is damaged"):
        read("a.xlsx")
