"""Writes that survive a kill or a full disk, folder locks, and checked reading of text, JSON and TOML."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import filelock
import msgspec
import tomli

from gnnkit.core.errors import InputError

T = TypeVar("T")

LOCK_NAME = ".lock"
NOT_TEXT = "not UTF-8 text; save the file as UTF-8"
_PARTIAL = ".partial"
_UNMARKED = ("utf-8", "cp1252")
_ASCII = bytes(range(128))
_SAMPLE_BYTES = 1 << 18


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only once it is whole and on disk."""
    if path.exists() and not path.is_file():
        raise InputError("cannot write: not a plain file", path=path)
    path = path.resolve() if path.is_symlink() else path
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        _sync(temporary, os.O_RDWR)
        temporary.replace(path)
        if os.name == "posix":
            _sync(path.parent, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot write: {describe_os_error(error)}", path=path) from error
    finally:
        if temporary.exists():
            temporary.unlink()


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def describe_os_error(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read: {describe_os_error(error)}", path=path) from error


class _Versioned(msgspec.Struct):
    format_version: int


def decode_json(content: bytes | str, kind: type[T], path: Path, *, format_version: int | None = None) -> T:
    """Decode and validate. With `format_version`, a newer file is refused before its layout is judged."""
    try:
        if format_version is not None:
            found = msgspec.json.decode(content, type=_Versioned).format_version
            if found > format_version:
                raise InputError(
                    f"format version {found} is newer than this gnnkit reads ({format_version}); "
                    "upgrade gnnkit",
                    path=path,
                )
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"damaged file: {error}", path=path) from error


def read_json(path: Path, kind: type[T], *, format_version: int | None = None) -> T:
    return decode_json(read_bytes(path), kind, path, format_version=format_version)


def encoding_of(stream: IO[bytes]) -> str:
    """Judged from the first byte beyond ASCII, however late it comes. ASCII itself reads alike in all."""
    for number, block in enumerate(iter(partial(stream.read, _SAMPLE_BYTES), b"")):
        if not block.isascii():
            import chardet

            rest = block.lstrip(_ASCII)
            # Among all the encodings that it knows, a short file would often get the wrong one. A mark
            # counts only at the very start: anywhere else, ÿþ are letters.
            known = _UNMARKED if number or rest != block else (*_UNMARKED, "utf-8-sig", "utf-16")
            sample = rest + stream.read(_SAMPLE_BYTES)
            return chardet.detect(sample, include_encodings=known)["encoding"] or "cp1252"
    return "utf-8"


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(encoding_of(io.BytesIO(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(NOT_TEXT, path=path, line=line) from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:  # tomllib has the line only in its message, before Python 3.14
        last = error.doc.rstrip().count("\n") + 1
        line, column = (error.lineno, error.colno) if error.lineno <= last else (last, None)
        raise InputError(f"not valid TOML: {error.msg}", path=path, line=line, column=column) from error


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, and clear away what a killed writer left half written."""
    lock = filelock.FileLock(folder / LOCK_NAME)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError("another process is writing here; wait for it or stop it", path=folder) from None
    except OSError as error:
        raise InputError(f"cannot write: {describe_os_error(error)}", path=folder) from error
    try:
        for leftover in folder.glob(f".*{_PARTIAL}"):
            leftover.unlink()
        yield
    finally:
        lock.release()
