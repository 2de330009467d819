"""The worksheets of an .xlsx file, with each cell as the text that a CSV file would hold."""

import io
import re
import warnings
import zipfile
from contextlib import closing
from datetime import datetime, time
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.files.archives import Member

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


def read_workbook(member: Member) -> dict[str, list[list[str]]]:
    """The rows of each worksheet that holds anything, by title. Hidden ones count only if all are."""
    content = io.BytesIO(member.read())
    try:
        with zipfile.ZipFile(content) as packed:
            member.limits.check_unpacked(sum(info.file_size for info in packed.infolist()), member)
        # openpyxl warns of styles and extensions that it would not save again.
        with warnings.catch_warnings(action="ignore"), closing(_load(content, computed=True)) as book:
            shown = [each for each in book.worksheets if each.sheet_state == "visible"] or book.worksheets
            sheets = {each.title: _rows(each, content, member) for each in shown}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        cause = f"this is no .xlsx workbook, or it is damaged or has a password ({error})"
        raise InputError(cause, path=str(member)) from error
    return {title: rows for title, rows in sheets.items() if any(map(any, rows))}


def _load(content: io.BytesIO, *, computed: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(content, read_only=True, data_only=computed, keep_links=False)


def _rows(sheet: Any, content: io.BytesIO, member: Member) -> list[list[str]]:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # the size that a file states is often wrong
    rows = [list(map(_text, row)) for row in sheet.values]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    member.limits.check_unpacked(8 * width * len(rows), member)
    rows = [row + [""] * (width - len(row)) for row in rows]
    with sheet._get_source() as source:  # a worksheet that is read as a stream does not list these two
        markup = source.read()
    for span in _MERGED.findall(markup):
        left, top, right, bottom = range_boundaries(span.decode())
        for row in rows[top:bottom] if left == right <= width else ():
            row[left - 1] = rows[top - 1][left - 1]
    if _FORMULA.search(markup):
        _refuse_uncomputed(sheet, content, member)
    return rows


def _refuse_uncomputed(computed: Any, content: io.BytesIO, member: Member) -> None:
    """A program that writes formulas stores no results, and those cells would pass for gaps."""
    with closing(_load(content, computed=False)) as book:
        written = book[computed.title]
        written.reset_dimensions()
        for formulas, results in zip(written.rows, computed.rows, strict=True):
            for cell, result in zip(formulas, results, strict=True):
                if cell.data_type == "f" and result.value is None and result.data_type == "n":
                    raise InputError(
                        f"the formula in cell {cell.coordinate} of {computed.title!r} was never computed; "
                        "open the workbook in a spreadsheet program and save it",
                        path=str(member),
                    )


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)
