"""Users' TSP files: which ones are read, which part each instance joins, and keeping them for the workers."""

import itertools
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gnnkit.core.errors import InputError
from gnnkit.data.records import PARTS, Array, Part
from gnnkit.files.archives import Archive, Member
from gnnkit.tsp.instance import Instance, check_size
from gnnkit.tsp.labelled import parse_labelled
from gnnkit.tsp.lines import read_lines
from gnnkit.tsp.tsplib import is_tsplib, parse_tsplib

_ENDINGS = (".tsp", ".atsp", ".txt")
_PROSE = ("readme", "license", "licence")
_PART_WORDS: dict[Part, str] = {"train": "train(ing)?", "val": "val(id|idation)?", "test": "test"}


class Item(NamedTuple):
    instance: Instance
    tour: Array | None  # the file's own, if it is kept


def instance_files(archive: Archive) -> list[Member]:
    """In name order. A single file may have any name, and a gzipped copy beside its original counts once."""
    members = archive.members
    if len(members) > 1:
        members = [
            each
            for each in members
            if each.name.lower().endswith(_ENDINGS) and not each.name.lower().startswith(_PROSE)
        ]
    if not members:
        raise archive.lacks(".tsp or .txt file")
    by_name = {str(each.path.with_name(each.name)): each for each in reversed(members)}
    return [by_name[name] for name in sorted(by_name)]


def files_by_part(files: Sequence[Member]) -> dict[Part, list[Member]] | None:
    """The split that the names of the files or their folders give, if they name more than one part."""
    parts = [_part_named(file) for file in files]
    if len(set(parts) - {None}) < 2:
        return None
    if None in parts:
        cause = (
            "other files are named train, val or test, but this one's name gives no part; rename or move it"
        )
        raise InputError(cause, path=str(files[parts.index(None)]))
    return {part: [file for file, named in zip(files, parts, strict=True) if named == part] for part in PARTS}


def _part_named(file: Member) -> Part | None:
    for name in reversed(file.path.parts):
        named = [part for part in PARTS if re.search(f"(?<![a-z]){_PART_WORDS[part]}(?![a-z])", name.lower())]
        if len(named) == 1:
            return named[0]
    return None


def read_items(files: Iterable[Member], *, keep_tours: bool) -> Iterator[Item]:
    for file in files:
        rest = read_lines(file)
        first = next(rest, None)
        if first is None:
            raise InputError("the file is empty", path=str(file))
        lines = itertools.chain([first], rest)
        if is_tsplib(first):
            yield Item(parse_tsplib(lines, str(file)), None)
            continue
        for line in lines:
            item = Item(*parse_labelled(line, keep_tour=keep_tours))
            if not keep_tours:
                check_size(len(item.instance), line.path, line.number)
            file.limits.check_nodes(len(item.instance), line.path, line.number)
            yield item


class Spool:
    """Instances in one file, so that any worker can read any of them and none holds them all."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: list[int] = []
        self.sizes: list[int] = []
        self.unsolved = self.without_points = 0

    def __len__(self) -> int:
        return len(self.sizes)

    def extend(self, items: Iterable[Item]) -> int:
        """Returns how many were added."""
        before = len(self)
        with self._path.open("ab") as file:
            for instance, tour in items:
                self._offsets.append(file.tell())
                self.sizes.append(len(instance))
                self.unsolved += tour is None
                self.without_points += instance.matrix is not None and not instance.points.any()
                pickle.dump(Item(instance, tour), file)
        return len(self) - before

    def __getitem__(self, index: int) -> Item:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            return pickle.load(file)
