"""A text file's lines, one at a time, in whichever encoding it was saved."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import islice

from gnnkit.core.errors import InputError
from gnnkit.core.files import NOT_TEXT
from gnnkit.core.progress import log
from gnnkit.files.archives import Archive, Member

_LONGEST_LINE = 1 << 26
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_SAVE_AS_CSV = "this is an Excel workbook, but no .xlsx file; save it as one, or as CSV"


def read_lines(member: Member) -> Iterator[str]:
    number, refuse = 0, partial(InputError, path=str(member))
    # A file from another code page has bytes that Windows-1252 lacks, and its numbers are good all the same.
    errors = "strict" if member.encoding.lower().startswith("utf-8") else "replace"
    with member.open() as stream, io.TextIOWrapper(stream, member.encoding, errors) as text:
        if stream.peek(4).startswith(_OLD_EXCEL):
            raise refuse(_SAVE_AS_CSV)
        try:
            for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
                if "\0" in line:
                    raise refuse(NOT_TEXT, line=number)
                if len(line) == _LONGEST_LINE:
                    raise refuse(f"a line of over {len(line) - 1} characters", line=number)
                yield line
        except UnicodeDecodeError as error:
            raise refuse(NOT_TEXT, line=number + 1 + error.object.count(b"\n", 0, error.start)) from error


def first_lines(member: Member, count: int) -> list[str]:
    return list(islice(read_lines(member), count))


def only_file(archive: Archive, *endings: str) -> Member:
    """The archive's one file; or, of several, the one with any of these endings."""
    if archive.matching("workbook.xml"):
        raise InputError(_SAVE_AS_CSV, path=str(archive))
    if len(archive.members) == 1:
        return archive.members[0]
    # Beside a file of data, a .txt is usually prose.
    member = archive.find(*(f"*{ending}" for ending in endings if ending != ".txt"))
    if ".txt" in endings and member is None:
        member = archive.find("*.txt")
    elif ".txt" in endings and member and (texts := archive.matching("*.txt")):
        log.warning("%s: reading %s, and not %s", archive, member.path, ", ".join(m.name for m in texts[:3]))
    if member is None:
        raise archive.lacks(f"{' or '.join(endings)} file")
    return member
