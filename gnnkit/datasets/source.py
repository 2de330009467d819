"""What a source of graphs provides, and what it is given.

A source is a module that `SOURCES` names, or one that a package names in the entry-point group
`gnnkit.datasets`. It only makes `GraphRecord`s: the store sorts, validates, shards and hashes them.

    VERSION = 1
    OPTIONS = {"n", "seed"}

    class Settings(msgspec.Struct, frozen=True):
        nodes: int = 10

    def plan(request: Request[Settings]) -> Plan:
        return Rings(request)

Return an `IndexedPlan` if graph i can be made without the others, and a `StreamedPlan` if the graphs
come out of a file one after another. A `WholePlan` is for a file that holds them as arrays already.
"""

import importlib.metadata
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.lazy import LazyTable
from gnnkit.core.names import choose
from gnnkit.data.catalog import ENTRY_POINT_GROUP, Entry
from gnnkit.data.records import GraphColumns, GraphRecord, Split
from gnnkit.data.schema import Level, Schema
from gnnkit.data.splits import Counts
from gnnkit.files.archives import Archive, Limits
from gnnkit.files.downloads import fetch

FLAGS = {
    "n": "--n",
    "seed": "--seed",
    "source": "--from",
    "edges": "--edges",
    "nodes": "--nodes",
    "graphs": "--graphs",
    "target": "--target",
    "solver": "--solver",
    "skip_invalid": "--skip-invalid",
}
TABLE_OPTIONS: dict[Level, str] = {"edge": "edges", "node": "nodes", "graph": "graphs"}

S = TypeVar("S", bound=msgspec.Struct)


@dataclass(frozen=True)
class Request(Generic[S]):
    """What the user asked for, with the catalogue's defaults filled in."""

    entry: Entry
    settings: S
    scratch: Path  # a folder for the source's own files, removed once the dataset is whole
    downloads: Path
    n: int | None = None
    seed: int = 0
    source: Path | None = None  # exists, if given
    objects: object = None  # graphs given in Python, in place of `source`
    tables: Mapping[Level, Path] = field(default_factory=dict)  # --edges, --nodes and --graphs
    target: tuple[str, ...] = ()  # one item for each --target
    solver: str | None = None
    skip_invalid: bool = False
    given: frozenset[str] = frozenset()  # the keys of FLAGS that the user gave
    given_settings: frozenset[str] = frozenset()  # the fields of `settings` that the user gave
    archives: list[Archive] = field(default_factory=list)  # what `files` opened; the store closes them

    def counts(self, available: Counts | None = None) -> Counts:
        """How many graphs each part gets under `--n`; for an import, at most those `available`."""
        full = self.entry.counts or available
        if full is None:
            raise InputError(f"the catalogue entry {self.entry.name!r} needs `counts`")
        if self.n is None:
            return available or full
        wanted = full.scaled(self.n)
        return wanted if available is None else wanted.capped(available)

    def refuse(self, option: str, reason: str) -> None:
        """For one of `OPTIONS` that has no effect this time: an error, if the user gave it."""
        if option in self.given:
            raise InputError(f"{FLAGS[option]} has no effect on {self.entry.name}: {reason}")

    def refuse_setting(self, key: str, reason: str) -> None:
        if key in self.given_settings:
            raise InputError(f"setting {key} has no effect on {self.entry.name}: {reason}")

    def files(self, urls: Sequence[str] | None = None) -> Archive:
        """What `--from` names, or else the downloads: `urls`, by default those of the entry."""
        urls = self.entry.urls if urls is None else urls
        paths = [self.source] if self.source else [fetch(url, self.downloads) for url in urls]
        if not paths:
            raise InputError(f"{self.entry.name} reads your own files: name them with --from PATH")
        return self.open(*paths)

    def open(self, *paths: Path) -> Archive:
        limits = self.settings if isinstance(self.settings, Limits) else Limits()
        self.archives.append(Archive(paths, limits))
        return self.archives[-1]


@dataclass(frozen=True)
class Remarks:
    """What a source says about the graphs it made. None of it enters the content id."""

    notes: Sequence[str] = ()  # caveats that every report repeats: "3 tours are not proven optimal"
    changes: Sequence[str] = ()  # what the import changed or skipped, for `generate` and `info`
    provenance: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values, for `info`


class Plan:
    """One dataset, ready to be made. Subclass `IndexedPlan` or `StreamedPlan`."""

    schema: Schema
    shard_size: int = 1000
    standard: bool = True  # False where the result cannot be the catalogue's dataset, whatever its counts
    # A plan that knows these itself sets them, and need not define the methods below.
    own_splits: Sequence[Split] = ()
    own_remarks = Remarks()

    def splits(self) -> Sequence[Split]:
        """One split for each fold. It is asked for after the last graph is made."""
        return self.own_splits

    def remarks(self, shards: Iterator[GraphColumns]) -> Remarks:
        """Asked for last. `shards` reads the stored graphs back in order, if it is used."""
        return self.own_remarks


class IndexedPlan(Plan, ABC):
    """Graphs that can be made in any order, by any process, so the work is parallel and resumable.

    The plan is pickled for the workers: keep large arrays in files under `request.scratch`. What a
    worker learns about a graph comes back only in the graph's fields (give them the role `extra`).

    With `costly`, graphs are handed out singly, always to worker processes, and each is kept on disk
    as soon as it is done. A graph that raises or kills its worker is tried again and then reported,
    never replaced. An `InputError` is final.
    """

    counts: Counts
    shard_size = 250
    costly: bool = False

    def __init__(self, schema: Schema, counts: Counts) -> None:
        self.schema, self.counts = schema, counts

    @abstractmethod
    def graph(self, index: int) -> GraphRecord:
        """Graph `index` of `counts.total`, the same on every call.

        Draw from `stream(seed, part, position)` with `part, position = self.counts.locate(index)`.
        A larger `--n` then keeps every earlier graph, in the part where it was.
        """

    def splits(self) -> Sequence[Split]:
        return self.own_splits or [self.counts.split()]

    def cost(self, index: int) -> float:
        """The expected work for a graph, in any unit. It weights the estimate of the time left."""
        return 1.0

    def fingerprint(self) -> Mapping[str, Any]:
        """What else decides the graphs, beside the request: a library's version, the solver found.

        Finished work is reused only under an equal fingerprint.
        """
        return {}


class StreamedPlan(Plan, ABC):
    """Graphs that are read in order, by one process. A first pass, if needed, belongs in `plan`."""

    total: int | None = None  # for the progress bar

    @abstractmethod
    def graphs(self) -> Iterator[GraphRecord]:
        """Every graph, already capped by `--n`. The store holds one shard of them at a time."""


class WholePlan(Plan):
    """Graphs that a source has laid end to end, which spares the store a Python step for each.

    The source has sorted the edges, and given every field its type and only values that it may hold.
    """

    columns: GraphColumns


class Source(Protocol):
    """The names that a source's module defines."""

    VERSION: int  # raised whenever the same request starts to give other graphs
    OPTIONS: Collection[str]  # the keys of FLAGS that it uses; any other is refused
    Settings: type[msgspec.Struct]  # what `--set` may change; a reader of files subclasses `Limits`

    def plan(self, request: Request[Any]) -> Plan: ...


# Catalogues and manifests hold these names, so none may change.
SOURCES: LazyTable[Source] = LazyTable(
    {
        "cifar10": "gnnkit.datasets.images.cifar10",
        "mnist": "gnnkit.datasets.images.mnist",
        "superpixel": "gnnkit.datasets.images.superpixel",
        "brec": "gnnkit.datasets.published.brec",
        "heterophilous": "gnnkit.datasets.published.heterophilous",
        "hgb": "gnnkit.datasets.published.hgb",
        "aqsol": "gnnkit.datasets.published.molecular.aqsol",
        "ogb": "gnnkit.datasets.published.molecular.ogb",
        "peptides": "gnnkit.datasets.published.molecular.peptides",
        "official": "gnnkit.datasets.published.official",
        "planetoid": "gnnkit.datasets.published.planetoid",
        "tu": "gnnkit.datasets.published.tu.source",
        "zinc": "gnnkit.datasets.published.zinc",
        "csl": "gnnkit.datasets.synthetic.csl",
        "multitask": "gnnkit.datasets.synthetic.multitask",
        "pattern": "gnnkit.datasets.synthetic.pattern",
        "probe": "gnnkit.datasets.synthetic.probe",
        "sbm": "gnnkit.datasets.synthetic.sbm",
        "tsp": "gnnkit.datasets.tsp.source",
        "graph6": "gnnkit.datasets.user.graph6",
        "dgl": "gnnkit.datasets.user.saved.dgl",
        "pyg": "gnnkit.datasets.user.saved.pyg",
        "smiles": "gnnkit.datasets.user.smiles",
        "graphml": "gnnkit.datasets.user.tables.graphml",
        "tables": "gnnkit.datasets.user.tables.source",
    }
)


def find_source(name: str) -> Source:
    """Import a source: gnnkit's own of that name, or else an installed package's."""
    installed = {
        point.name: point.value for point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    }
    sources = LazyTable[Source]({**installed, **SOURCES.places})
    module = sources[choose(name, sources, "source")]
    missing = [each for each in ("VERSION", "OPTIONS", "Settings", "plan") if not hasattr(module, each)]
    if missing:
        raise InputError(f"{name!r} is not a source of graphs: it does not define {', '.join(missing)}")
    return module
