"""The catalogue: `datasets.toml`, the user's own entries, and sources that packages add."""

import importlib.metadata
import math
from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_toml
from gnnkit.core.folders import PathLike, shipped
from gnnkit.core.names import normalise, suggest
from gnnkit.data.splits import Counts

ENTRY_POINT_GROUP = "gnnkit.datasets"

# The papers and PyG differ by up to 0.14% on the same files, and print means to three or four digits.
_MEAN_TOLERANCE = 0.0025


class Published(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The size that an import has when it read the right files."""

    graphs: int
    mean_nodes: float
    mean_edges: float

    def __str__(self) -> str:
        return f"{self.graphs} graphs of {self.mean_nodes:.2f} nodes and {self.mean_edges:.2f} edges"

    def matches(self, found: "Published") -> bool:
        tolerance = _MEAN_TOLERANCE if self.graphs > 1 else 0
        means = ((self.mean_nodes, found.mean_nodes), (self.mean_edges, found.mean_edges))
        return self.graphs == found.graphs and all(math.isclose(*pair, rel_tol=tolerance) for pair in means)


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    source: str
    description: str = ""
    counts: Counts | None = None  # the full size, and the ratio that `--n` keeps
    seed: int = 0
    settings: dict[str, Any] = {}
    urls: tuple[str, ...] = ()
    path: str | None = msgspec.field(default=None, name="from")
    target: str | tuple[str, ...] = ()
    variant: str = ""  # which of its datasets a source with several should make
    published: Published | None = None
    terms: str = ""  # whom to credit, and the licence
    slow: bool = False  # hours of work, so `train` never starts it unasked
    general: bool = False  # the user's own settings or files: no published score applies


def load_catalog(extra: PathLike | None = None) -> dict[str, Entry]:
    """Every entry by name. No source is imported."""
    entries = _read(shipped("datasets.toml"), own=False)
    for point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        name = normalise(point.name)
        entry = Entry(
            name=name,
            source=point.name,
            description=f"From {point.value}",
            counts=Counts(800, 100, 100),
            general=True,
        )
        entries.setdefault(name, entry)
    for name, entry in (_read(Path(extra), own=True) if extra else {}).items():
        if name in entries:
            raise InputError(f"{name!r} is in gnnkit's catalogue already; choose another name", path=extra)
        entries[name] = entry
    return entries


def _read(path: Path, *, own: bool) -> dict[str, Entry]:
    keys = [field.encode_name for field in msgspec.structs.fields(Entry) if field.name != "name"]
    entries = {}
    for name, table in read_toml(path).items():
        if not isinstance(table, dict):
            raise InputError(f"{name!r} must stand under a dataset's heading, such as [my-data]", path=path)
        if normalise(name) in entries:
            raise InputError(f"[{name}] is given twice; names ignore case, and _ equals -", path=path)
        for key in table.keys() - keys:
            raise InputError(f"[{name}] has an unknown key {key!r}. {suggest(key, keys)}", path=path)
        try:
            entry = msgspec.convert({**table, "name": normalise(name)}, Entry)
        except msgspec.ValidationError as error:
            raise InputError(f"[{name}]: {error}", path=path) from error
        if entry.counts and min(msgspec.structs.astuple(entry.counts)) < 1:
            raise InputError(f"[{name}]: each of its counts must be at least 1", path=path)
        if own:
            located = entry.path and str(path.parent / Path(entry.path).expanduser())
            entry = msgspec.structs.replace(entry, general=True, path=located)
        entries[entry.name] = entry
    return entries
