"""Cached, retried downloads. `GNNKIT_MIRROR` names another host, or a folder, that has the same files."""

import http.client
import os
import time
import urllib.error
import urllib.request
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.core.ids import id_of, short
from gnnkit.core.progress import log, track
from gnnkit.core.version import __version__
from gnnkit.files.archives import Archive, Limits

PAUSES = (1.0, 3.0)  # seconds before each further attempt
_TIMEOUT_SECONDS = 60
_MEGABYTE = 1 << 20
_BY_HAND = "Fetch it by hand and pass --from PATH, or set GNNKIT_MIRROR"


class _Passing(Exception):
    """A failure that another attempt may not meet."""


def fetch(url: str, cache: Path) -> Path:
    """The file at `url`. Only a whole, readable file enters the cache."""
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    cached = cache / short(id_of(url)) / name
    if cached.is_file():
        return cached
    if mirror := os.environ.get("GNNKIT_MIRROR"):
        if urlsplit(mirror).scheme not in ("http", "https"):
            return _from_folder(mirror, name)
        url = f"{mirror.rstrip('/')}/{quote(name)}"
    if urlsplit(url).scheme not in ("http", "https"):
        raise InputError("only http and https addresses can be downloaded", path=url)

    log.info("Downloading %s", url)
    pauses = list(PAUSES)
    while True:
        try:
            with replacing(cached) as temporary:
                _download(url, temporary, name)
                _check(temporary, name, url)
            return cached
        except _Passing as failure:
            if not pauses:
                raise InputError(f"cannot download: {failure}. {_BY_HAND}", path=url) from failure
            log.warning("%s: %s; trying again", name, failure)
            time.sleep(pauses.pop(0))


def _from_folder(mirror: str, name: str) -> Path:
    folder = urllib.request.url2pathname(urlsplit(mirror).path) if mirror.startswith("file:") else mirror
    path = Path(folder).expanduser() / name
    if not path.is_file():
        raise InputError(f"GNNKIT_MIRROR names this folder, which has no {name}", path=folder)
    return path


def _download(url: str, target: Path, name: str) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": f"gnnkit/{__version__}"})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        answer = f"the server answered {error.code} {error.reason}"
        if error.code >= 500 or error.code in (408, 429):
            raise _Passing(answer) from error
        raise InputError(f"cannot download: {answer}. {_BY_HAND}", path=url) from error
    except (OSError, http.client.HTTPException) as error:
        raise _Passing(getattr(error, "reason", error)) from error

    promised = response.length
    megabytes = -(-promised // _MEGABYTE) if promised else None
    with response, target.open("wb") as file, track(f"{name}, MB", megabytes) as tracker:
        while block := _next_block(response):
            file.write(block)
            tracker.advance()
        if promised and file.tell() < promised:
            raise _Passing(f"it was cut short after {file.tell()} of {promised} bytes")


def _next_block(response: http.client.HTTPResponse) -> bytes:
    try:
        return response.read(_MEGABYTE)
    except (OSError, http.client.HTTPException) as error:
        raise _Passing(f"it was cut short ({error})") from error


def _check(path: Path, name: str, url: str) -> None:
    """Read the file through, which is what tests an archive's own checksums."""
    try:
        if not path.stat().st_size:
            raise InputError("the file is empty")
        with Archive([path], Limits(max_unpacked_gb=float("inf")), name=name) as archive:
            for member in archive.members:
                with member.open() as stream:
                    while stream.read(_MEGABYTE):
                        pass
    except InputError as error:
        raise InputError(f"cannot download: {error.cause}. {_BY_HAND}", path=url) from error
