from pathlib import Path

from openpyxl import Workbook


def write_workbook(path, *, merged=None, **sheets):
    """A worksheet of rows for each keyword. `merged` is a range of the first."""
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if merged:
        book.worksheets[0].merge_cells(merged)
    book.save(path)
    return Path(path)
