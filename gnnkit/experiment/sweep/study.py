"""Reads a study: datasets x models x settings x seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml
from gnnkit.core.folders import PathLike, shipped
from gnnkit.core.names import normalise, suggest
from gnnkit.executors.slurm import checked_option
from gnnkit.experiment.plan import DEFAULT_SEED
from gnnkit.experiment.search import check_axis
from gnnkit.experiment.sweep.search_table import read_search
from gnnkit.experiment.sweep.study_text import Text, checked_table, read_texts, refuse_repeats
from gnnkit.experiment.tuning.space import Axis
from gnnkit.experiment.tuning.tuner import Rules

_SHIPPED = shipped("studies")

_TABLES = ("set", "grid", "space")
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
    "label": (str, 'text, such as "Ours"'),
    "search": (dict, "a table, under [search]"),
}
_STUDY_KEYS = _PART_KEYS | {
    "description": (str, "text"),
    "slurm": (dict, "a table of sbatch's options, under [slurm]"),
    "parts": ([dict], "tables, each under [[parts]]"),
}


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
    label: str | None = None
    search: Rules | None = None
    space: dict[str, Axis] = field(default_factory=dict)
    default_space: bool = False  # the study gives none, so `space` adds to the default one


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
    top_text, *part_texts = read_texts(path)
    top = checked_table(read_toml(path), _STUDY_KEYS, top_text)
    for key, value in top.get("slurm", {}).items():
        with top_text.blaming(key):
            checked_option(key, value)
    shared = {key: value for key, value in top.items() if key in _PART_KEYS}
    if "search" in top:
        search = read_search(top["search"], _PART_KEYS, top_text)
        space = search.pop("space", {})
        shared |= {"search": Rules(**search), "space": space, "default_space": not space}
    parts = []
    for index, table in enumerate(top.get("parts", [{}])):
        own_lines = part_texts[index].lines if index < len(part_texts) else []
        text = Text(path, own_lines + top_text.lines)
        parts.append(_part(shared, _own(table, "search" in top, text), text))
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


def _own(table: Mapping[str, Any], searching: bool, text: Text) -> dict[str, Any]:
    """What a part itself says. Of the search, that can only be more of the space."""
    if "space" in table:
        raise text.error("a part's space is written search.space, or under [parts.search.space]", "space")
    own = checked_table(table, _PART_KEYS, text)
    if "search" in own:
        search = read_search(own.pop("search"), _PART_KEYS, text)
        own["space"] = search.pop("space")
        for key in search:
            raise text.error(f"{key} must stand under the study's [search]: every model is tuned alike", key)
        if not searching:
            word = next(iter(own["space"]), "search")
            raise text.error(
                "a part can only add to a search; give the study a [search] with its trials", word
            )
    return own


def _part(shared: dict[str, Any], own: dict[str, Any], text: Text) -> Part:
    values = shared | own
    overridden = {key for table in _TABLES for key in own.get(table, ())}
    for table in _TABLES:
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
            refuse_repeats(key, points)
    if (label := values.get("label")) is not None:
        if len(label.strip().splitlines()) != 1:
            raise text.error(f"label must be one line of text, not {label!r}", "label")
        if len(values["models"]) > 1:
            raise text.error("a label names one model; give each of these a part of its own", "label")
        values["label"] = label.strip()
    return Part(text, **values)
