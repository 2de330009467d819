"""The data folder: `NAME/ID/` for each version of a dataset, and `NAME/latest` for the newest."""

import re
import shutil
from pathlib import Path

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_json, write_bytes, write_json
from gnnkit.core.folders import PathLike, data_folder
from gnnkit.core.ids import short
from gnnkit.core.names import normalise, suggest
from gnnkit.core.progress import log
from gnnkit.data.dataset import Dataset
from gnnkit.data.manifest import FORMAT_VERSION, MANIFEST, Manifest

_LATEST = "latest"
_NAME = re.compile(r"\w[\w.+-]{0,99}")


class DatasetNotFound(InputError):
    """No stored dataset has that name, or that version."""


def checked_name(name: str) -> str:
    """A dataset's name as it is stored. It becomes a folder's name, so it must be a plain one."""
    if not _NAME.fullmatch(normalise(name)):
        raise InputError(f"{name!r} cannot name a dataset: use up to 100 letters, digits, '-', '.' and '+'")
    return normalise(name)


def load_dataset(name: PathLike, *, data_dir: PathLike | None = None) -> Dataset:
    """Open the newest version of `name`, the version `name@ID`, or a dataset's folder."""
    root, text = data_folder(data_dir), str(name)
    base, at, wanted = text.partition("@")
    is_name = _NAME.fullmatch(normalise(base)) and not isinstance(name, Path)
    folders = _version_folders(root / normalise(base)) if is_name else []
    if not folders:
        path = Path(text).expanduser()
        if (path / MANIFEST).is_file():
            return Dataset(path)
        if not at and (inside := _version_folders(path)):
            return Dataset(inside[0])
        stored = {folder.parent.parent.name for folder in root.glob(f"[!.]*/*/{MANIFEST}")}
        hint = suggest(base, stored) if stored else "Make one with `gnnkit generate`."
        raise DatasetNotFound(f"no dataset {text!r} in {root}. {hint}")
    if not at:
        return Dataset(folders[0])

    wanted = wanted.strip().lower()
    candidates = [Dataset(folder) for folder in folders if wanted and folder.name.startswith(short(wanted))]
    matches = [dataset for dataset in candidates if dataset.content_id.startswith(wanted)]
    if len(matches) > 1:
        raise InputError(f"{text} could be any of {', '.join(dataset.label for dataset in matches)}")
    if not matches:
        held = ", ".join(folder.name for folder in folders)
        raise DatasetNotFound(f"no version {wanted!r} of {base} in {root}. Its versions are: {held}")
    return matches[0]


def list_versions(data_dir: PathLike | None = None, *, name: str | None = None) -> list[Dataset]:
    """Every stored dataset by name, each name's newest version first. An unreadable one is warned of."""
    root = data_folder(data_dir)
    versions = []
    for home in [root / name] if name else sorted(root.glob("[!.]*")):
        for folder in _version_folders(home):
            try:
                versions.append(Dataset(folder))
            except InputError as error:
                log.warning("%s", error)
    return versions


def _version_folders(home: Path) -> list[Path]:
    manifests = sorted(home.glob(f"[!.]*/{MANIFEST}"), key=lambda path: -path.stat().st_mtime_ns)
    pointer = home / _LATEST
    latest = pointer.read_text(errors="replace").strip() if pointer.is_file() else None
    return sorted((path.parent for path in manifests), key=lambda folder: folder.name != latest)


def mark_latest(dataset: Dataset) -> None:
    write_bytes(dataset.path.parent / _LATEST, f"{dataset.path.name}\n".encode())


def is_intact(folder: Path) -> bool:
    try:
        Dataset(folder).verify()
    except InputError:
        return False
    return True


def publish(built: Path, manifest: Manifest, root: Path) -> Dataset:
    """Move a finished folder into the store, as the newest version of its name."""
    final = root / manifest.name / short(manifest.content_id)
    if is_intact(final):
        # A run may be reading these very shards, so only the account of their making is renewed.
        held = Dataset(final).manifest
        files = {"sizes": held.sizes, "splits": held.splits, "shards": held.shards}
        write_json(final / MANIFEST, msgspec.structs.replace(manifest, **files))
    else:
        write_json(built / MANIFEST, manifest)
        final.parent.mkdir(parents=True, exist_ok=True)
        if final.exists():
            _refuse_newer(final / MANIFEST)
            log.info("Replacing the damaged copy in %s", final)
            final.rename(built.with_name("damaged"))
        shutil.move(built, final)
    dataset = Dataset(final)
    mark_latest(dataset)
    return dataset


def _refuse_newer(path: Path) -> None:
    """What a later gnnkit wrote is not damage, and must not be replaced."""
    try:
        version = read_json(path, dict).get("format_version")
    except InputError:
        return
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"format version {version} is newer than this gnnkit's; upgrade gnnkit", path=path)
