"""ZINC: constrained solubility of molecules, from the official pickles or their TU-format export."""

import random
from collections.abc import Iterator, Sequence

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.numbers import read_rows
from gnnkit.data.records import PARTS, Array, GraphRecord, Part, Split
from gnnkit.data.schema import LEVELS, Field, Level, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.tu.files import read_tu, set_names
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.upstream_pickles import categories, expecting_layout, square
from gnnkit.files.archives import Archive, Limits
from gnnkit.files.pickles import load_pickle

VERSION = 1
OPTIONS = {"n", "source"}
Settings = Limits

ATOMS = (
    *("C", "O", "N", "F", "C H1", "S", "Cl"),
    *("O -", "N H1 +", "Br", "N H3 +", "N H2 +", "N +", "N -"),
    *("S -", "I", "P", "O H1 +", "N H1 -", "O +", "S +"),
    *("P H1", "P H2", "C H2 -", "P +", "S H1 +", "C H1 -", "P H1 +"),
)
BONDS = ("none", "single", "double", "triple")

SCHEMA = Schema(
    (
        Field("x", "node", "input", "int64", vocabulary=(ATOMS,)),
        Field("x", "edge", "input", "int64", vocabulary=(BONDS,)),
        Field("y", "graph", "target", "float32"),
    ),
    metric="mae",
)


def subset_positions(available: int, wanted: int) -> Sequence[int]:
    """The benchmark's index files are exactly this draw, made afresh for each part."""
    return range(available) if available <= wanted else random.Random(42).sample(range(available), wanted)


class FromPickles(StreamedPlan):
    schema = SCHEMA

    def __init__(self, request: Request[Limits], archive: Archive, full: Counts) -> None:
        self.archive, self.full, self.wanted = archive, full, request.counts()
        self.members = {part: archive.require(f"{part}.pickle") for part in PARTS}
        self.total = self.wanted.capped(full).total
        self.taken: list[int] = []

    def graphs(self) -> Iterator[GraphRecord]:
        for part in PARTS:
            yield from self._part(part)

    def _part(self, part: Part) -> Iterator[GraphRecord]:
        member = self.members[part]
        molecules = load_pickle(member)
        with expecting_layout(member, "the file"):
            positions = self._positions(part, len(molecules))[: self.wanted[part]]
        self.taken.append(len(positions))
        for position in positions:
            with expecting_layout(member, f"molecule {position}"):
                molecule = molecules[position]
                atoms = categories(molecule["atom_type"], len(ATOMS), "atom type")
                bonds = square(molecule["bond_type"], len(atoms))
                dst, src = np.nonzero(bonds.T)
                kinds = categories(bonds[src, dst], len(BONDS), "bond type")
                target = np.reshape(molecule["logP_SA_cycle_normalized"], ())
            yield GraphRecord(len(atoms), src, dst, {"x": atoms}, {"x": kinds}, {"y": target})

    def _positions(self, part: Part, available: int) -> Sequence[int]:
        index = self.archive.find(f"{part}.index")
        if index is None or available == self.full[part]:
            return subset_positions(available, self.full[part])
        positions = [int(value) for _, row in read_rows(index, whole=True) for value in row]
        for position in positions:
            if not 0 <= position < available:
                raise InputError(f"there is no molecule {position} among {available}", path=str(index))
        return positions

    def splits(self) -> Sequence[Split]:
        return [Counts(*self.taken).split()]


class FromText(StreamedPlan):
    schema = SCHEMA

    def __init__(self, request: Request[Limits], archive: Archive, full: Counts) -> None:
        self.files = files = read_tu(archive)
        if len(files) != full.total:
            raise InputError(
                f"it holds {len(files)} graphs, but {request.entry.name} has {full.total}, so its split is "
                "unknown. `gnnkit generate tu` imports any TU set",
                path=str(archive),
            )
        if "graph" not in files.attributes or files.attributes["graph"].values.shape[1] != 1:
            raise archive.lacks(f"{files.name}_graph_attributes.txt of one column")
        self.values = {"graph": files.attributes["graph"].values[:, 0]}
        self.values["node"] = self._types(archive, "node", len(ATOMS))
        self.values["edge"] = self._types(archive, "edge", len(BONDS))
        self.full, self.counts = full, request.counts(full)
        self.total = self.counts.total
        self.own_splits, self.own_remarks = [self.counts.split()], Remarks(changes=files.changes)

    def _types(self, archive: Archive, level: Level, count: int) -> Array:
        table = self.files.labels.get(level)
        if table is None or table.values.shape[1] != 1:
            raise archive.lacks(f"{self.files.name}_{level}_labels.txt of one column")
        types = table.values[:, 0]
        for row in np.flatnonzero((types < 0) | (types >= count))[:1]:
            raise table.error(row, f"type {types[row]} is not one of 0 to {count - 1}")
        return types

    def graphs(self) -> Iterator[GraphRecord]:
        for part in PARTS:
            start = self.full.start(part)
            for graph in range(start, start + self.counts[part]):
                atoms, bonds, target = (self.values[level][self.files.rows(level, graph)] for level in LEVELS)
                yield GraphRecord(*self.files.structure(graph), {"x": atoms}, {"x": bonds}, {"y": target})


def plan(request: Request[Limits]) -> StreamedPlan:
    archive = request.files()
    full = request.entry.counts or request.counts()
    if set_names(archive):
        return FromText(request, archive, full)
    if not archive.find("train.pickle"):
        raise archive.lacks("train.pickle (the official archive) or NAME_graph_indicator.txt (TU format)")
    return FromPickles(request, archive, full)
