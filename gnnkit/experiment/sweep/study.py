"""Reads a study: datasets x models x settings x seeds."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_text, read_toml
from gnnkit.core.folders import PathLike, shipped
from gnnkit.core.names import at_fault, choose, normalise, suggest
from gnnkit.core.settings import flatten
from gnnkit.executors.slurm import checked_option
from gnnkit.experiment.plan import DEFAULT_SEED
from gnnkit.experiment.search import check_axis

_SHIPPED = shipped("studies")

_NAMES = 'a list of names, such as ["{}"]'
# What each key holds, and how to say so.
_PART_KEYS: dict[str, tuple[Any, str]] = {
    "datasets": ([str], _NAMES.format("zinc")),
    "models": ([str], _NAMES.format("gcn")),
    "seeds": ([int], "a list of whole numbers, such as [41, 95]"),
    "recipe": (str, 'a name, such as "v1"'),
    "params": ((str, int), 'a count, such as "100k"'),
    "protocol": (str, 'a name, such as "k-fold"'),
    "set": (dict, "a table of settings, under [set]"),
    "grid": (dict, "a table of lists, under [grid]"),
}
_STUDY_KEYS = _PART_KEYS | {
    "description": (str, "text"),
    "slurm": (dict, "a table of sbatch's options, under [slurm]"),
    "parts": ([dict], "tables, each under [[parts]]"),
}


@dataclass(frozen=True)
class Text:
    """Some lines of a study, by number. A TOML parser gives no places, so errors look theirs up here."""

    path: Path
    lines: list[tuple[int, str]]

    def line_of(self, word: str) -> int | None:
        """Where `word` is a key, a heading or a quoted value."""
        whole, last = (re.escape(each) for each in (word, word.rpartition(".")[2]))
        key = r"""(^|[\s{{,.])["']?{}["']?\s*[=.]"""
        patterns = [key.format(whole), rf"""["']{whole}["']""", rf"^\s*\[+\s*{whole}\b", key.format(last)]
        found = (n for pattern in patterns for n, line in self.lines if re.search(pattern, line))
        return next(found, None)

    def error(self, cause: str, word: str) -> InputError:
        first = self.lines[0][0] if self.lines else 1
        return InputError(cause, path=self.path, line=self.line_of(word) or first)

    @contextmanager
    def blaming(self, word: str, *suspects: str) -> Iterator[None]:
        """Give an error the line of the first suspect that it is about, or else that of `word`."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), at_fault(error, suspects) or word) from error


@dataclass(frozen=True)
class Part:
    """One product of datasets, models, grid points and seeds."""

    text: Text
    datasets: list[str]
    models: list[str]
    seeds: list[int] = field(default_factory=lambda: [DEFAULT_SEED])
    recipe: str | None = None
    params: str | int | None = None
    protocol: str | None = None
    set: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    path: Path
    parts: list[Part]
    slurm: dict[str, Any]


def shipped_studies() -> dict[str, str]:
    """The description of each study that comes with gnnkit, by name."""
    return {path.stem: read_toml(path).get("description", "") for path in sorted(_SHIPPED.glob("*.toml"))}


def read_study(name: PathLike) -> Study:
    """A file, or a study that ships. Each of its `[[parts]]` is laid over what stands above them."""
    path = _locate(name)
    top_text, *part_texts = _texts(path)
    top = _checked(read_toml(path), _STUDY_KEYS, top_text)
    for key, value in top.get("slurm", {}).items():
        with top_text.blaming(key):
            checked_option(key, value)
    shared = {key: value for key, value in top.items() if key in _PART_KEYS}
    parts = []
    for index, table in enumerate(top.get("parts", [{}])):
        own_lines = part_texts[index].lines if index < len(part_texts) else []
        text = Text(path, own_lines + top_text.lines)
        parts.append(_part(shared, _checked(table, _PART_KEYS, text), text))
    return Study(path, parts, top.get("slurm", {}))


def _locate(name: PathLike) -> Path:
    path, shipped = Path(name).expanduser(), shipped_studies()
    if not path.is_file() and normalise(str(name)) in shipped:
        return _SHIPPED / f"{normalise(str(name))}.toml"
    if not path.exists() and not path.suffix:
        raise InputError(
            f"no file, and no study that ships, is named {str(name)!r}. {suggest(str(name), shipped)}"
        )
    return path


def _texts(path: Path) -> list[Text]:
    """What stands outside `[[parts]]`, then each part."""
    content = read_text(path)
    lines = [(n, line) for n, line in enumerate(content.split("\n"), 1) if line.strip()[:1] not in ("", "#")]
    texts, within = [Text(path, [])], 0
    for number, line in lines:
        if re.match(r"\s*\[\[\s*parts\s*\]\]", line):
            texts.append(Text(path, []))
            within = -1
        elif re.match(r"\s*\[\s*(set|grid|slurm)\b", line):
            within = 0
        texts[within].lines.append((number, line))
    return texts


def _checked(table: Mapping[str, Any], keys: Mapping[str, tuple[Any, str]], text: Text) -> dict[str, Any]:
    checked = {}
    for written, value in table.items():
        with text.blaming(written):
            key = choose(written, keys, "key")
            kind, expected = keys[key]
            if key in checked:
                raise InputError(f"{key} is given twice")
            if isinstance(kind, list):
                value = value if isinstance(value, list) else [value]
                suits = bool(value) and all(type(each) is kind[0] for each in value)
            else:
                suits = isinstance(value, kind) and not isinstance(value, bool)
            if not suits:
                raise InputError(f"{key} must be {expected}, not {table[written]!r}")
            if isinstance(kind, list):
                _refuse_repeats(key, value)
        checked[key] = flatten(value) if key in ("set", "grid") else value
    return checked


def _part(shared: dict[str, Any], own: dict[str, Any], text: Text) -> Part:
    values = shared | own
    overridden = {*own.get("set", ()), *own.get("grid", ())}
    for table in ("set", "grid"):
        inherited = {key: value for key, value in shared.get(table, {}).items() if key not in overridden}
        values[table] = inherited | own.get(table, {})
    for key in ("datasets", "models"):
        if key not in values:
            misplaced = key in values["set"] or key in values["grid"]
            hint = "it must stand above the first [heading]" if misplaced else f"give {_PART_KEYS[key][1]}"
            raise text.error(f"{key} is missing: {hint}", key)
    for key, points in values["grid"].items():
        with text.blaming(key):
            check_axis(key, points)
            if normalise(key) in map(normalise, values["set"]):
                raise InputError(f"{key} is under both [set] and [grid]; give it once")
            _refuse_repeats(key, points)
    return Part(text, **values)


def _refuse_repeats(key: str, values: list[Any]) -> None:
    for one, other in pairwise(sorted(map(repr, values))):
        if one == other:
            raise InputError(f"{key} holds {one} twice")
