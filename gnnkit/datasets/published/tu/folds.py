"""The published fold files of TU sets, in the layout of benchmarking-gnns or of Errica et al."""

import glob
from pathlib import Path

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.numbers import read_rows
from gnnkit.data.records import PARTS, Split
from gnnkit.data.splits import Counts, check_splits
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.text import read_lines


class _HoldOut(msgspec.Struct):
    train: list[int]
    validation: list[int]


class _Fold(msgspec.Struct):
    test: list[int]
    model_selection: tuple[_HoldOut]


def read_folds(path: Path, name: str, graphs: int, limits: Limits) -> list[Split]:
    """The folds of the set `name` in a zip, a folder or a file. Each must hold every graph once."""
    paths, prefix, ending = [path], glob.escape(name), path.suffix.lower()
    if ending == ".index" and path.is_file():  # one of three files that belong together
        prefix = glob.escape(path.name.rpartition("_")[0])
        paths = [each for each in sorted(path.parent.iterdir()) if each.suffix.lower() == ending]
    with Archive(paths, limits) as archive:
        as_json = archive.find("*" if ending == ".json" else f"{prefix}_splits.json")
        as_index = archive.find(f"{prefix}_train.index")
        if as_json and as_index:
            raise InputError(f"it holds both {as_json.path} and {as_index.path}; name one of them", path=path)
        if not as_json and not as_index:
            raise archive.lacks(f"{name}_splits.json or {name}_train.index")
        try:
            folds = _from_json(as_json) if as_json else _from_index_files(archive, prefix)
        except OverflowError:
            raise InputError("it holds a number too large to name a graph", path=path) from None
    try:
        check_splits(folds, {"graph": graphs})
    except InputError as error:
        raise InputError(error.cause, path=path) from error
    for number, fold in enumerate(folds):
        if (held := Counts.of(fold).total) != graphs:
            raise InputError(f"fold {number} holds {held} graphs, but {name} has {graphs}", path=path)
    return folds


def _split(*parts: list[int] | list[float]) -> Split:
    train, val, test = (np.array(part, dtype=np.int64) for part in parts)
    return Split(train, val, test)


def _from_json(member: Member) -> list[Split]:
    try:
        folds = msgspec.json.decode("".join(read_lines(member)), type=list[_Fold], strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"not a list of folds: {error}", path=str(member)) from error
    return [
        _split(fold.model_selection[0].train, fold.model_selection[0].validation, fold.test) for fold in folds
    ]


def _from_index_files(archive: Archive, prefix: str) -> list[Split]:
    members = [archive.require(f"{prefix}_{part}.index") for part in PARTS]
    parts = [[row for _, row in read_rows(member, whole=True)] for member in members]
    for member, rows in zip(members, parts, strict=True):
        if len(rows) != len(parts[0]):
            raise InputError(
                f"it has {len(rows)} folds, but {members[0].name} has {len(parts[0])}", path=str(member)
            )
    return [_split(*rows) for rows in zip(*parts, strict=True)]
