from pathlib import Path

import pytest

from gnnkit.core.errors import InputError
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
    assert not [path for path in CACHE.rglob("*") if path.is_file()]


@pytest.mark.parametrize("spell", [str, Path.as_uri])
def test_a_mirror_may_be_a_folder(monkeypatch, tmp_path, whole, spell):
    monkeypatch.setenv("GNNKIT_MIRROR", spell(write_folder(tmp_path / "a mirror", {"set.zip": whole})))
    assert fetch(URL, CACHE).read_bytes() == whole
    with pytest.raises(InputError, match=r"has no other\.zip"):
        fetch(URL.replace("set", "other"), CACHE)
