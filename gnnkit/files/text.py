"""A text file's lines, one at a time, in whichever encoding it was saved."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.files.archives import Archive, Member

_LONGEST_LINE = 1 << 26
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_SAVE_AS_CSV = "this is an Excel workbook; save the sheet as CSV"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("gnnkit-windows-1252", _as_windows_1252)


def read_lines(member: Member) -> Iterator[str]:
    """UTF-16 where a byte-order mark says so; else UTF-8, with any other bytes read as Windows-1252."""
    with member.open() as stream:
        head = stream.read(4)
    if head == _OLD_EXCEL:
        raise InputError(_SAVE_AS_CSV, path=str(member))
    wide = head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding, errors = ("utf-16", "replace") if wide else ("utf-8-sig", "gnnkit-windows-1252")
    with member.open() as stream, io.TextIOWrapper(stream, encoding, errors) as text:
        for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
            if "\0" in line:
                raise InputError("not UTF-8 text; save the file as UTF-8", path=str(member), line=number)
            if len(line) == _LONGEST_LINE:
                raise InputError(f"a line of over {len(line) - 1} characters", path=str(member), line=number)
            yield line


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
