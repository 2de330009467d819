import gzip
import io
import tarfile
from pathlib import Path

import pytest

from gnnkit.core.errors import InputError
from gnnkit.files.archives import Archive, Limits
from tests.data.builders import write_folder, write_zip

MEMBERS = {"top//inner/A.txt": b"one", "b.txt.gz": gzip.compress(b"two"), "__MACOSX/top/._A.txt": b"junk"}


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return Path(path)


def contents(path, **limits):
    with Archive([path], Limits(**limits)) as archive:
        return {member.name: member.read() for member in archive.members}


PACKINGS = [(write_zip, "a.zip"), (write_tar, "a.tar.gz")]


@pytest.mark.parametrize(("write", "name"), [*PACKINGS, (write_folder, "a")])
def test_every_packing_gives_the_same_files(write, name):
    assert contents(write(name, MEMBERS)) == {"A.txt": b"one", "b.txt": b"two"}


@pytest.mark.parametrize(("write", "name"), PACKINGS)
def test_a_member_cannot_land_outside(write, name, tmp_path):
    (tmp_path / "inner").mkdir()
    path = write(f"inner/{name}", {"../escaped.txt": b"1", str(tmp_path / "absolute.txt"): b"2"})
    assert contents(path) == {"escaped.txt": b"1", "absolute.txt": b"2"}
    assert [each.name for each in tmp_path.rglob("*") if each.is_file()] == [name]


@pytest.mark.parametrize(("write", "name"), PACKINGS)
def test_half_an_archive_is_said_to_be_cut_short(write, name):
    path = write(name, {"a.txt": bytes(range(256)) * 50})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        contents(path)


def test_a_web_page_named_zip_is_called_one():
    with pytest.raises(InputError, match=r"a\.zip: this is an HTML page"):
        contents(write_folder(".", {"a.zip": "\n<!DOCTYPE html><html>"}) / "a.zip")


def test_the_limit_on_unpacked_size_holds_for_every_packing():
    large = bytes(2_000_000)
    loose = write_folder(".", {"a.gz": gzip.compress(large)}) / "a.gz"
    nested = write_zip("nested.zip", {"a.gz": loose.read_bytes()})
    for path in (write_zip("a.zip", {"a": large}), write_tar("a.tgz", {"a": large}), loose, nested):
        assert contents(path) == {"a": large}
        with pytest.raises(InputError, match=r"limit of 0\.001 GB.*max_unpacked_gb"):
            contents(path, max_unpacked_gb=0.001)


def test_linked_folders_are_followed_and_a_loop_of_them_ends(tmp_path):
    write_folder(".", {"top/a.txt": "1", "elsewhere/b.txt": "2"})
    Path("top/linked").symlink_to(tmp_path / "elsewhere")
    Path("elsewhere/back").symlink_to(tmp_path / "top")
    assert [str(each.path) for each in Archive([Path("top")], Limits()).members] == ["a.txt", "linked/b.txt"]
    Path("top/broken.txt").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"broken\.txt: cannot read"):
        contents(Path("top"))


def test_two_files_of_one_name_are_never_chosen_between():
    archive = Archive([write_folder("a", {"old/x.txt": "1", "new/X.TXT": "2"})], Limits())
    with pytest.raises(InputError, match=r"both new/X\.TXT and old/x\.txt"):
        archive.find("x.txt")


def tar_bytes(*members):
    """Each member is a name with its bytes, or with a kind of link and what that names."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (info.type, info.linkname), content = content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def saved(name, content):
    return write_folder(".", {name: content}) / name


TWO_FILES = tar_bytes(("a.txt", b"1, 2"), ("b.txt", b"3, 4"))  # a header and a block of 512 bytes each


def test_a_changed_byte_in_a_gzipped_tar_is_caught_by_its_checksum():
    packed = gzip.compress(TWO_FILES, compresslevel=0)
    assert contents(saved("a.tar.gz", packed)) == {"a.txt": b"1, 2", "b.txt": b"3, 4"}
    with pytest.raises(InputError, match=r"a\.tar\.gz: .*damaged .*CRC"):
        contents(saved("a.tar.gz", packed.replace(b"3, 4", b"3, 5")))


@pytest.mark.parametrize(
    "damaged",
    [TWO_FILES[:1024], TWO_FILES[:1100], TWO_FILES.replace(b"b.txt", b"c.txt")],
    ids=["cut between files", "cut in a header", "a damaged header"],
)
def test_a_tar_never_loses_its_later_files_in_silence(damaged):
    with pytest.raises(InputError, match=r"a\.tar: .*cut short or damaged"):
        contents(saved("a.tar", damaged))


def test_a_file_that_was_updated_in_a_tar_is_read_as_tar_would_unpack_it():
    path = saved("a.tar", tar_bytes(("./a.txt", b"old"), ("a.txt", b"new")))
    with Archive([path], Limits()) as archive:
        assert archive.require("a.txt").read() == b"new" and len(archive.members) == 1


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_a_link_in_a_tar_is_read_or_refused_but_never_passed_over(kind):
    linked = tar_bytes(("a.txt", b"1"), ("b.txt", (kind, "a.txt")))
    assert contents(saved("a.tar", linked)) == {"a.txt": b"1", "b.txt": b"1"}
    for target in ("../outside.txt", "b.txt"):
        with pytest.raises(InputError, match=r"a\.tar:b\.txt: it links to"):
            contents(saved("a.tar", tar_bytes(("b.txt", (kind, target)))))


def test_a_packages_source_still_finds_its_base_classes_where_the_first_release_had_them():
    from gnnkit.data import archives as released
    from gnnkit.files import archives

    for name in ("Archive", "Limits", "Member"):
        assert getattr(released, name) is getattr(archives, name)
