import hashlib
import http.server
import random
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from gnnkit.core.errors import InputError
from gnnkit.core.files import LOCK_NAME
from gnnkit.data.catalog import load_catalog
from gnnkit.files.downloads import fetch
from tests.data.builders import mirror, write_folder, write_zip

URL = "https://example.invalid/some/where/set.zip?dl=1"
CACHE = Path("cache")


@pytest.fixture
def whole():
    return write_zip("whole.zip", {"a.txt": bytes(range(256)) * 20}).read_bytes()


def test_a_download_is_retried_and_then_cached(monkeypatch, whole):
    with mirror(monkeypatch, 503, (whole[:50], len(whole)), whole) as asked:
        assert fetch(URL, CACHE).read_bytes() == whole
        assert fetch(URL, CACHE).read_bytes() == whole
    assert asked == ["/files/set.zip"] * 3


@pytest.mark.parametrize(
    ("answer", "cause", "attempts"),
    [
        (lambda whole: (whole[:50], len(whole)), "cut short after 50", 3),
        (lambda whole: whole[: len(whole) // 2], "cut short", 1),
        (lambda whole: whole[:60] + b"\xff" * 9 + whole[69:], "damaged", 1),
        (lambda whole: b"<html><body>Sign in</body></html>", "HTML page", 1),
        (lambda whole: b"", "empty", 1),
        (lambda whole: 404, "404", 1),
        (lambda whole: 500, "500", 3),
    ],
)
def test_a_bad_download_says_why_and_is_not_cached(monkeypatch, whole, answer, cause, attempts):
    with mirror(monkeypatch, answer(whole)) as asked, pytest.raises(InputError, match=f"set.zip: .*{cause}"):
        fetch(URL, CACHE)
    assert len(asked) == attempts
    assert not [path for path in CACHE.rglob("*") if path.is_file() and path.name != LOCK_NAME]


@pytest.mark.parametrize("spell", [str, Path.as_uri])
def test_a_mirror_may_be_a_folder(monkeypatch, tmp_path, whole, spell):
    monkeypatch.setenv("GNNKIT_MIRROR", spell(write_folder(tmp_path / "a mirror", {"set.zip": whole})))
    assert fetch(URL, CACHE).read_bytes() == whole
    with pytest.raises(InputError, match=r"has no other\.zip"):
        fetch(URL.replace("set", "other"), CACHE)


@pytest.fixture
def flaky(monkeypatch):
    """A server that knows ranges, and sends at most 70,000 bytes of an answer."""
    state = SimpleNamespace(body=random.Random(0).randbytes(400_000), version='"1"', starts=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            goes_on = self.headers["If-Range"] == state.version
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if goes_on else 0
            state.starts.append(start)
            self.send_response(206 if goes_on else 200)
            self.send_header("ETag", state.version)
            self.send_header("Content-Length", str(len(state.body) - start))
            self.end_headers()
            self.wfile.write(state.body[start : start + 70_000])

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("GNNKIT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("gnnkit.files.downloads.PAUSES", (0, 0, 0))
        yield state
        server.shutdown()


def test_a_broken_download_goes_on_in_the_next_command(flaky):
    with pytest.raises(InputError, match="cut short"):
        fetch("https://example.invalid/set.bin", CACHE)
    assert fetch("https://example.invalid/set.bin", CACHE).read_bytes() == flaky.body
    assert flaky.starts == sorted(set(flaky.starts))
    assert {path.name for path in CACHE.glob("*/*")} - {LOCK_NAME} == {"set.bin"}


def test_two_versions_of_a_file_are_never_joined(flaky):
    with pytest.raises(InputError, match="cut short"):
        fetch("https://example.invalid/set.bin", CACHE)
    flaky.body, flaky.version = random.Random(1).randbytes(100_000), '"2"'
    assert fetch("https://example.invalid/set.bin", CACHE).read_bytes() == flaky.body


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_checksum_is_held_against_a_server_and_a_folder(monkeypatch, tmp_path, whole, algorithm):
    right, wrong = (f"{URL}#{algorithm}={hashlib.new(algorithm, each).hexdigest()}" for each in (whole, b""))
    monkeypatch.setenv("GNNKIT_MIRROR", str(write_folder(tmp_path / "mirror", {"set.zip": whole})))
    with pytest.raises(InputError, match=f"its {algorithm} is"):
        fetch(wrong, CACHE)
    assert fetch(right, CACHE).read_bytes() == whole
    with mirror(monkeypatch, whole):
        with pytest.raises(InputError, match=f"its {algorithm} is"):
            fetch(wrong, CACHE)
        assert fetch(right, CACHE).read_bytes() == whole


def test_mnists_checksums_are_those_of_the_real_files(monkeypatch, real_data):
    monkeypatch.setenv("GNNKIT_MIRROR", str(real_data / "mnist"))
    urls = load_catalog()["mnist"].urls
    assert all("#md5=" in url for url in urls)
    assert len({fetch(url, CACHE) for url in urls}) == 4
