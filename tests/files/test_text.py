import gzip

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.files.text import read_lines
from tests.data.builders import member_of

WESTERN = [
    "é",
    "café",
    "Straße",
    "µM",
    "°C",
    "Å",
    "€",
    "“x”",
    "±",
    "½",
    "ÿ",
    "œuf",
    "…",
    "ID3",
    "MZ",
    "~{a~}",
]
OTHER = ["中文", "β-pinene", "Москва", "łódź", "😀", "\ufffd"]
MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-16, big end first": "utf-16-be"}
ASCII_ROWS = "CCO,1.5\n" * 100_000


def saved(text, encoding):
    return ("\ufeff" + text).encode(MARKED[encoding]) if encoding in MARKED else text.encode(encoding)


def read(content):
    return "".join(read_lines(member_of(content)))


def texts(words):
    return st.lists(st.tuples(st.sampled_from(words), st.sampled_from(",\n")).map("".join)).map("".join)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", *MARKED])
@given(text=texts(WESTERN))
@example(text="é")
@example(text="ÿ\n")
@example(text="ID3,é\n")
@example(text="a,ÿþ\n")
@example(text="a,þÿ\n")
@example(text="# coding: cp1252\né\n")
def test_western_text_however_short(encoding, text):
    assert read(saved(text, encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", *MARKED])
@given(text=texts(WESTERN + OTHER))
def test_any_script(encoding, text):
    assert read(saved(text, encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", [ASCII_ROWS + "é,1\n", "x" * (2**18 - 1) + "€" * 2**17], ids=["late", "cut"])
def test_the_first_accent_may_come_anywhere(encoding, text):
    assert read(gzip.compress(text.encode(encoding))) == text


def test_another_code_page_keeps_its_numbers():
    assert read("Ångström,1.5\n".encode("mac-roman")).endswith("m,1.5\n")


def test_a_late_change_of_encoding_is_refused_with_its_line():
    with pytest.raises(InputError, match="line 100002: not UTF-8"):
        read(f"é,1\n{ASCII_ROWS}".encode() + "é,2\n".encode("cp1252"))


def test_an_old_workbook_is_named():
    with pytest.raises(InputError, match="Excel workbook"):
        read(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500))


def test_any_letter_of_windows_1252_may_end_a_file():
    for letter in bytes(range(128, 256)).decode("cp1252", "ignore"):
        assert read(f"name,y\nab{letter}".encode("cp1252")) == f"name,y\nab{letter}"
