"""Files that DGL or PyG saved, and the description that `export` puts beside its own."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_json
from gnnkit.core.ids import file_checksum
from gnnkit.core.lazy import LazyTable
from gnnkit.core.progress import log
from gnnkit.data.columns import row_level
from gnnkit.data.records import PARTS, GraphRecord, Split
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.datasets.user.common import SPLIT
from gnnkit.datasets.user.saved.splits import part_key
from gnnkit.files.archives import Archive, Limits, Member

FORMAT_VERSION = 1

_NOT_GRAPHS = ("pre_filter.pt", "pre_transform.pt")


class Library(Protocol):
    """A module `gnnkit.adapters.NAME_graphs`. Its records hold arrays under the file's own keys."""

    ENDINGS: tuple[str, ...]

    def key_of(self, field: Field, schema: Schema) -> str: ...

    def read(self, path: Path, limits: Limits) -> list[GraphRecord]: ...

    def write(self, records: Sequence[GraphRecord], path: Path) -> None: ...


# Imported on use, so that only these two sources load torch.
LIBRARIES: LazyTable[Library] = LazyTable(
    {"dgl": "gnnkit.adapters.dgl_graphs", "pyg": "gnnkit.adapters.pyg_graphs"}
)


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """What the libraries' files cannot hold: roles, vocabularies, text and folds."""

    format_version: int = FORMAT_VERSION
    sha256: str  # of the file that it describes
    schema: Schema
    split_level: Level
    folds: list[tuple[list[int], list[int], list[int]]]
    texts: dict[str, list[list[str]]]  # by `text_key`, each graph's strings

    def splits(self) -> list[Split]:
        folds = ([np.array(part, np.int64) for part in fold] for fold in self.folds)
        return [Split(train, val, test, self.split_level) for train, val, test in folds]


def text_key(field: Field) -> str:
    return f"{row_level(field)}.{field.name}"


def description_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.gnnkit.json")


def load(name: str, source: Path | None, limits: Limits) -> tuple[list[GraphRecord], Description | None]:
    """From a file; or from a folder or a zip with one such file, or with one for each part: `train.pt`."""
    if source is None:
        raise InputError(f"{name} reads your own files: name them with --from PATH")
    reader = LIBRARIES[name]
    if source.is_file() and source.suffix.lower() not in (".zip", ".gz", ".tgz", ".tar"):
        return reader.read(source, limits), _description(source)
    with Archive([source], limits) as archive, tempfile.TemporaryDirectory() as scratch:
        found = [m for m in archive.members if m.name.endswith(reader.ENDINGS) and m.name not in _NOT_GRAPHS]
        if not found:
            raise archive.lacks(f"{' or '.join(reader.ENDINGS)} file")
        if len(found) == 1:
            return _read_member(reader, archive, found[0], Path(scratch))
        parts = {said.part: member for member in found if (said := part_key(Path(member.name).stem))}
        if len(parts) < len(found):
            raise InputError(f"it holds both {found[0].path} and {found[1].path}; name one", path=source)
        return [
            replace(record, graph={**record.graph, f"graph_{SPLIT}": np.array(PARTS[part])})
            for part, member in sorted(parts.items())
            for record in _read_member(reader, archive, member, Path(scratch))[0]
        ], None


def _read_member(
    reader: Library, archive: Archive, found: Member, scratch: Path
) -> tuple[list[GraphRecord], Description | None]:
    copy = scratch / found.name
    described = archive.find(description_path(Path(found.name)).name)
    for member, target in ((found, copy), (described, description_path(copy))):
        if member:
            with member.open() as stream, target.open("wb") as file:
                shutil.copyfileobj(stream, file)
    try:
        return reader.read(copy, archive.limits), _description(copy)
    except InputError as error:
        raise InputError(error.cause, path=error.path and str(found)) from error


def _description(path: Path) -> Description | None:
    beside = description_path(path)
    if not beside.is_file():
        return None
    description = read_json(beside, Description, format_version=FORMAT_VERSION)
    if description.sha256 != file_checksum(path):
        log.warning("the graphs changed after their export, so their .gnnkit.json file is not used")
        return None
    return description
