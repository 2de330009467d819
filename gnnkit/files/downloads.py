"""Cached, resumed downloads. `GNNKIT_MIRROR` names another host, or a folder, that has the same files."""

import hashlib
import os
import time
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote, urldefrag, urlsplit

from filelock import FileLock

from gnnkit.core.errors import InputError
from gnnkit.core.files import LOCK_NAME, replacing
from gnnkit.core.ids import id_of, short
from gnnkit.core.progress import log, track
from gnnkit.core.version import __version__
from gnnkit.files.archives import Archive, Limits

PAUSES = (1.0, 3.0)  # seconds before each further attempt
_MEGABYTE, _BLOCK = 1 << 20, 1 << 16
_HEADERS = {"User-Agent": f"gnnkit/{__version__}", "Accept-Encoding": "identity"}
_BY_HAND = "Fetch it by hand and pass --from PATH, or set GNNKIT_MIRROR"


def fetch(url: str, cache: Path) -> Path:
    """Only a sound file enters the cache.

    `url` may end in `#md5=...` or `#sha256=...`, or in `#name=...` where its path does not name the file.
    """
    url, checksum = urldefrag(url)
    named = checksum.removeprefix("name=") if checksum.startswith("name=") else urlsplit(url).path
    name = PurePosixPath(unquote(named)).name
    cached = cache / short(id_of(url)) / name
    if cached.is_file():
        return cached
    if mirror := os.environ.get("GNNKIT_MIRROR"):
        if urlsplit(mirror).scheme not in ("http", "https"):
            _compare(mirrored := _from_folder(mirror, name), checksum)
            return mirrored
        url = f"{mirror.rstrip('/')}/{quote(name)}"
    if urlsplit(url).scheme not in ("http", "https"):
        raise InputError("only http and https addresses can be downloaded", path=url)

    log.info("Downloading %s", url)
    with replacing(cached) as temporary, FileLock(cached.with_name(LOCK_NAME)):
        partial = _Partial(cached.with_name(f"{name}.part"), cached.with_name(f"{name}.version"))
        try:
            _download_patiently(url, partial, name)
            partial.path.replace(temporary)
            _check(temporary, name)
            _compare(temporary, checksum)
        except InputError as error:
            raise InputError(f"cannot download: {error.cause}. {_BY_HAND}", path=url) from error
        finally:
            if not partial.range_headers():
                partial.discard()
    return cached


class _Partial(NamedTuple):
    """What has arrived so far, and the server's mark for that version of the file."""

    path: Path
    version: Path

    def range_headers(self) -> dict[str, str]:
        """Empty where it cannot be told whether the rest would belong to the same file."""
        if not (self.path.exists() and self.version.exists() and (version := self.version.read_text())):
            return {}
        return {"Range": f"bytes={self.path.stat().st_size}-", "If-Range": version}

    def discard(self) -> None:
        for path in self:
            path.unlink(missing_ok=True)


def _download_patiently(url: str, partial: _Partial, name: str) -> None:
    from requests import RequestException

    for pause in (*PAUSES, None):
        try:
            _download(url, partial, name)
            break
        except RequestException as error:
            if pause is None:
                raise InputError(_cause(error)) from error
            log.warning("%s: %s; trying again", name, _cause(error))
            time.sleep(pause)


def _from_folder(mirror: str, name: str) -> Path:
    from urllib.request import url2pathname

    folder = url2pathname(urlsplit(mirror).path) if mirror.startswith("file:") else mirror
    path = Path(folder).expanduser() / name
    if not path.is_file():
        raise InputError(f"GNNKIT_MIRROR names this folder, which has no {name}", path=folder)
    return path


def _download(url: str, partial: _Partial, name: str) -> None:
    # Not pooch, which neither syncs a file to disk, as all our writes must, nor can go on with a partial one.
    import requests

    with requests.get(url, headers=_HEADERS | partial.range_headers(), stream=True, timeout=60) as response:
        if (status := response.status_code) >= 400:
            if status == 416:  # what is here is too long for the file
                partial.discard()
            may_pass = status >= 500 or status in (408, 416, 429)
            raise (requests.HTTPError if may_pass else InputError)(
                f"the server answered {status} {response.reason}"
            )
        if status != 206:
            partial.discard()
            partial.version.write_text(
                response.headers.get("ETag", response.headers.get("Last-Modified", ""))
            )
        with partial.path.open("ab") as file:
            megabytes = -(-(file.tell() + (response.raw.length_remaining or 0)) // _MEGABYTE)
            with track(f"{name}, MB", megabytes or None, done=file.tell() // _MEGABYTE) as tracker:
                for block in response.iter_content(_BLOCK):
                    file.write(block)
                    tracker.advance(file.tell() // _MEGABYTE - tracker.done)


def _compare(path: Path, checksum: str) -> None:
    algorithm, _, expected = checksum.lower().partition("=")
    if algorithm not in ("md5", "sha256"):
        return
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
    if found != expected:
        raise InputError(f"its {algorithm} is {found}, and the published file's is {expected}", path=path)


def _cause(error: BaseException) -> str:
    """The first failure of a chain, which requests buries under others."""
    if isinstance(count := getattr(error, "partial", None), int):
        return f"it was cut short after {count} bytes"
    return _cause(error.__context__) if error.__context__ else str(error)


def _check(path: Path, name: str) -> None:
    """Read the file through, which is what tests an archive's own checksums."""
    if not path.stat().st_size:
        raise InputError("the file is empty")
    with Archive([path], Limits(max_unpacked_gb=float("inf")), name=name) as archive:
        for member in archive.members:
            with member.open() as stream:
                while stream.read(_MEGABYTE):
                    pass
