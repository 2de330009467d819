"""One way to read a folder, a zip, a tar or loose files.

Nothing is ever unpacked to disk, so no member can land anywhere.
"""

import fnmatch
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.files import describe_os_error, encoding_of

WORKBOOK_ENDINGS = (".xlsx", ".xlsm")

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ZIPPED_FILES = (".pt", ".npz", *WORKBOOK_ENDINGS)
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_BLOCK = 1 << 20


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """Bounds on what a file may ask of the machine. The settings of a reader of files subclass this."""

    max_unpacked_gb: Annotated[float, msgspec.Meta(gt=0)] = 16.0
    max_graph_nodes: Annotated[int, msgspec.Meta(ge=1)] = 10_000_000

    def check_unpacked(self, size: int, path: object) -> None:
        if size > self.max_unpacked_gb * 1e9:
            raise InputError(
                f"it unpacks to more than the limit of {self.max_unpacked_gb:g} GB; "
                "raise that with --set max_unpacked_gb=N",
                path=str(path),
            )

    def check_nodes(self, count: int, path: object, line: int | None = None) -> None:
        if count > self.max_graph_nodes:
            raise InputError(
                f"a graph has {count} nodes, over the limit of {self.max_graph_nodes}; "
                "raise that with --set max_graph_nodes=N",
                path=str(path),
                line=line,
            )


def refuse_web_page(head: bytes, path: object) -> None:
    is_markup = re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", head, re.IGNORECASE)
    if is_markup and not re.search(rb"<(graphml|gexf)\b", head):
        raise InputError(
            "this is an HTML page, not data; a server may have sent an error page", path=str(path)
        )


@contextmanager
def explaining_damage(path: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"the archive is cut short or damaged ({error})", path=str(path)) from error
    except OSError as error:
        raise InputError(
            f"cannot read: {describe_os_error(error)}", path=error.filename or str(path)
        ) from error


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 spelled out, so that JSON can hold it."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def files_under(folder: Path, _above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In name order, less hidden ones. Unlike `rglob`, it passes over no linked or unreadable folder."""
    if folder.resolve() in _above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):  # the second is Excel's mark of an open workbook
            continue
        if path.is_dir():
            yield from files_under(path, (*_above, folder.resolve()))
        elif path.is_file() or not path.exists():  # a broken link is an error once it is read
            yield path


class _Bounded(io.RawIOBase):
    """A gzip stream does not state its size, so it is counted as it is read."""

    def __init__(self, stream: Any, limits: Limits, place: str) -> None:
        self._stream, self._limits, self._place, self._count = stream, limits, place, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._count += count
        self._limits.check_unpacked(self._count, self._place)
        return int(count)


@dataclass(frozen=True)
class Member:
    """A file in an archive. As a string it says where it is, for messages."""

    path: PurePosixPath  # within the archive
    place: str
    limits: Limits
    _open: Callable[[], Any]

    def __str__(self) -> str:
        return self.place

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".gz")

    @cached_property
    def encoding(self) -> str:
        with self.open() as stream:
            return encoding_of(stream)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Its bytes, gunzipped if they are gzipped."""
        with explaining_damage(self), self._open() as stream:
            if stream.peek(2)[:2] == _GZIP_MAGIC:
                yield io.BufferedReader(_Bounded(gzip.open(stream), self.limits, self.place), _BLOCK)  # noqa: SIM115
            else:
                yield stream

    def read(self) -> bytes:
        with self.open() as stream:
            return b"".join(iter(partial(stream.read, _BLOCK), b""))


class Archive(AbstractContextManager["Archive"]):
    """The files under `paths`, less hidden ones and `__MACOSX`. Close it, or use it in a `with`."""

    def __init__(self, paths: Sequence[Path], limits: Limits, *, name: str | None = None) -> None:
        """`name` tells the kind of a file whose own name does not."""
        self.paths, self.limits = paths, limits
        self.members: list[Member] = []
        with ExitStack() as self._open_files:
            for path in paths:
                with explaining_damage(path):
                    self._list(path, (name or path.name).lower())
            self._open_files = self._open_files.pop_all()  # they are closed here only on a failure
        # An updated archive holds a name twice, and unpacking it would leave the later file.
        self.members = list({member.place: member for member in self.members}.values())

    def __str__(self) -> str:
        return str(self.paths[0] if len(self.paths) == 1 else self.paths[0].parent)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._open_files.close()

    def matching(self, pattern: str) -> list[Member]:
        """The members, in any folder, whose name without `.gz` fits a shell pattern in any letter case."""
        return [each for each in self.members if fnmatch.fnmatchcase(each.name.lower(), pattern.lower())]

    def find(self, *patterns: str) -> Member | None:
        """The one member that fits any of the patterns."""
        found = [each for pattern in patterns for each in self.matching(pattern)]
        # A file is often kept beside its own gzipped copy.
        if len({each.path.with_name(each.name) for each in found}) > 1:
            first, second = list({each.path.with_name(each.name): each for each in found}.values())[:2]
            raise InputError(f"it holds both {first.path} and {second.path}; keep one", path=str(self))
        return found[0] if found else None

    def require(self, pattern: str) -> Member:
        found = self.find(pattern)
        if found is None:
            raise self.lacks(pattern)
        return found

    def lacks(self, wanted: str) -> InputError:
        names = [each.path.name for each in self.members]
        held = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "") or "no files"
        return InputError(f"it has no {wanted}; it holds {held}", path=str(self))

    def _list(self, path: Path, name: str) -> None:
        if path.is_dir():
            for file in files_under(path):
                self._add(file.relative_to(path).as_posix(), str(file), partial(file.open, "rb"))
            return
        with path.open("rb") as stream:
            head = stream.read(8192)
        refuse_web_page(head, path)
        if name.endswith(".zip") or (head.startswith(b"PK\x03\x04") and not name.endswith(_ZIPPED_FILES)):
            self._list_zip(path)
        elif name.endswith(_TAR_ENDINGS):
            self._list_tar(path)
        else:
            self.members.append(
                Member(PurePosixPath(path.name), str(path), self.limits, partial(path.open, "rb"))
            )

    def _list_zip(self, path: Path) -> None:
        archive = self._open_files.enter_context(zipfile.ZipFile(path))
        self.limits.check_unpacked(sum(info.file_size for info in archive.infolist()), path)
        for info in archive.infolist():
            if info.flag_bits & 1:
                raise InputError("it needs a password; unpack it first and name the folder", path=path)
            if not info.is_dir():
                self._add(info.filename, None, partial(_open_zipped, archive, info), path)

    def _list_tar(self, path: Path) -> None:
        archive = self._open_files.enter_context(tarfile.open(path))  # noqa: SIM115
        size = 0
        for info in archive:
            size += info.size
            self.limits.check_unpacked(size, path)
            if info.isfile() or info.islnk() or info.issym():
                self._add(info.name, None, partial(_open_tarred, archive, info), path)
        _read_to_the_end(archive, self.limits, path)

    def _add(
        self, name: str, place: str | None, opener: Callable[[], Any], archive: Path | None = None
    ) -> None:
        inner = PurePosixPath(printable(name.replace("\\", "/")))
        if not any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in inner.parts):
            self.members.append(Member(inner, printable(place or f"{archive}:{inner}"), self.limits, opener))


def _read_to_the_end(archive: tarfile.TarFile, limits: Limits, path: Path) -> None:
    """tarfile takes a missing or damaged header for the end, and stops short of gzip's checksum."""
    stream: Any = archive.fileobj
    if stream.tell() != archive.offset + tarfile.BLOCKSIZE or any(stream.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError(f"neither a file nor the end mark at byte {archive.offset}")
    while stream.read(_BLOCK):
        limits.check_unpacked(stream.tell() - archive.offset, path)


def _open_tarred(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    try:
        stream = archive.extractfile(info)
    except (KeyError, RecursionError):  # a link to nothing, or a ring of links
        stream = None
    if stream is None:
        cause = f"it links to {info.linkname}, which is no file of the archive"
        raise InputError(printable(cause), path=printable(f"{archive.name!s}:{info.name}"))
    return stream


def _open_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(info)
    except NotImplementedError as error:
        raise InputError(f"{error}; unpack it first and name the folder", path=archive.filename) from error
