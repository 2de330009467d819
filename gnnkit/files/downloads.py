"""Cached, retried downloads. `GNNKIT_MIRROR` names another host, or a folder, that has the same files."""

import os
import time
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.core.ids import id_of, short
from gnnkit.core.progress import log, track
from gnnkit.core.version import __version__
from gnnkit.files.archives import Archive, Limits

PAUSES = (1.0, 3.0)  # seconds before each further attempt
_MEGABYTE = 1 << 20
_HEADERS = {"User-Agent": f"gnnkit/{__version__}", "Accept-Encoding": "identity"}
_BY_HAND = "Fetch it by hand and pass --from PATH, or set GNNKIT_MIRROR"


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

    from requests import RequestException

    log.info("Downloading %s", url)
    with replacing(cached) as temporary:
        for pause in (*PAUSES, None):
            try:
                _download(url, temporary, name)
                _check(temporary, name)
                break
            except InputError as error:
                raise InputError(f"cannot download: {error.cause}. {_BY_HAND}", path=url) from error
            except RequestException as error:
                if pause is None:
                    raise InputError(f"cannot download: {_cause(error)}. {_BY_HAND}", path=url) from error
                log.warning("%s: %s; trying again", name, _cause(error))
                time.sleep(pause)
    return cached


def _from_folder(mirror: str, name: str) -> Path:
    from urllib.request import url2pathname

    folder = url2pathname(urlsplit(mirror).path) if mirror.startswith("file:") else mirror
    path = Path(folder).expanduser() / name
    if not path.is_file():
        raise InputError(f"GNNKIT_MIRROR names this folder, which has no {name}", path=folder)
    return path


def _download(url: str, target: Path, name: str) -> None:
    # Not pooch, which neither syncs a file to disk, as all our writes must, nor can go on with a partial one.
    import requests

    with requests.get(url, headers=_HEADERS, stream=True, timeout=60) as response:
        if (status := response.status_code) >= 400:
            may_pass = status >= 500 or status in (408, 429)
            raise (requests.HTTPError if may_pass else InputError)(
                f"the server answered {status} {response.reason}"
            )
        megabytes = -(-(response.raw.length_remaining or 0) // _MEGABYTE)
        with target.open("wb") as file, track(f"{name}, MB", megabytes or None) as tracker:
            for block in response.iter_content(_MEGABYTE):
                file.write(block)
                tracker.advance(file.tell() // _MEGABYTE - tracker.done)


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
