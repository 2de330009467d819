"""Peptides-func and -struct of the Long Range Graph Benchmark (Dwivedi et al. 2022), from their SMILES."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.data import cells
from gnnkit.data.records import PARTS, Array, GraphRecord, Split
from gnnkit.data.schema import Schema
from gnnkit.data.splits import Counts, check_splits
from gnnkit.datasets.published.molecular.from_smiles import describe_as_ogb
from gnnkit.datasets.published.molecular.ogb_fields import ATOMS, BONDS, SMILES, target_field
from gnnkit.datasets.published.molecular.subsets import chosen_graphs
from gnnkit.datasets.source import IndexedPlan, Remarks, Request
from gnnkit.datasets.upstream_pickles import categories, expecting_layout
from gnnkit.datasets.user import molecules
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.pickles import load_pickle
from gnnkit.files.sheets import Row, Sheet

VERSION = 1
OPTIONS = {"n", "source"}
Settings = Limits

_FUNCTIONS = 10
_SHAPES = (
    *(f"{kind}_{axis}" for kind in ("Inertia_mass", "Inertia_valence", "length") for axis in "abc"),
    "Spherocity",
    "Plane_best_fit",
)
# Of several, the first is read.
_TABLES = {
    "func": ("peptide_multi_class_dataset.csv", "peptide_multi_class_dataset*.csv"),
    "struct": ("peptide_structure_dataset.csv", "peptide_structure*.csv"),
}
_SPLITS = ("splits_random_stratified_peptide.pickle", "splits_random_stratified_peptide*.pickle")
_STANDARDISED = "The targets are standardised over all rows, the test rows too, as published."


class Peptides(IndexedPlan):
    def __init__(self, request: Request[Limits]) -> None:
        variant, archive = choose(request.entry.variant, _TABLES, "variant"), request.files()
        table, split_file = _first(archive, _TABLES[variant]), _first(archive, _SPLITS)
        sheet = Sheet(table, "smiles")
        rows = list(sheet.rows())
        kept, split = chosen_graphs(request, _split(split_file, table, len(rows)))
        if variant == "func":
            targets, target = _functions(sheet, rows), target_field(_FUNCTIONS, 2, None)
        else:
            targets, target = _shapes(sheet, rows), target_field(len(_SHAPES), None, _SHAPES)
            self.own_remarks = Remarks(changes=[_STANDARDISED])
        metric = "average-precision" if variant == "func" else "mae"
        super().__init__(Schema((ATOMS, BONDS, target, SMILES), metric), Counts.of(split))
        self.own_splits, self.targets, self.place = [split], targets[kept], str(table)
        self.smiles = [(rows[k].line, rows[k].cells[sheet.key_position].strip()) for k in kept]

    def graph(self, index: int) -> GraphRecord:
        line, smiles = self.smiles[index]
        try:
            record = describe_as_ogb(molecules.parse(smiles))
        except ValueError as error:
            raise InputError(str(error), path=self.place, line=line, column="smiles") from error
        return replace(record, graph={"y": self.targets[index], "smiles": np.array(smiles)})

    def fingerprint(self) -> Mapping[str, Any]:
        return {"rdkit": molecules.rdBase.rdkitVersion}


def _first(archive: Archive, patterns: tuple[str, ...]) -> Member:
    for pattern in patterns:
        for member in archive.matching(pattern):
            return member
    raise archive.lacks(f"{patterns[0]}, so name a folder with both the table and the split's pickle")


def _split(member: Member, table: Member, rows: int) -> Split:
    with expecting_layout(member, "the split"):
        stored = load_pickle(member)
        listed = sum(len(stored[part]) for part in PARTS)
        if listed != rows:
            raise InputError(f"it has {rows:,} rows, but {member.name} splits {listed:,}", path=str(table))
        train, val, test = (categories(stored[part], rows, "row").reshape(-1) for part in PARTS)
    try:
        check_splits([Split(train, val, test)], {"graph": rows})
    except InputError as error:
        raise InputError(error.cause, path=str(member)) from error
    return Split(train, val, test)


def _functions(sheet: Sheet, rows: list[Row]) -> Array:
    readers = [(sheet.require("labels"), _labels)]
    return np.array([cells.read_cells(sheet, row, readers)[0] for row in rows])


def _labels(text: str) -> list[int]:
    values = re.split(r"[,\s]+", text.strip("[] "))
    if len(values) != _FUNCTIONS or not set(values) <= {"0", "1"}:
        raise ValueError(f"{text[:60]!r} is not a list of {_FUNCTIONS} zeros and ones")
    return [int(value) for value in values]


def _shapes(sheet: Sheet, rows: list[Row]) -> Array:
    read = cells.number_reader(".", optional=False, dtype="float64")
    readers = [(sheet.require(name), read) for name in _SHAPES]
    values = np.array([cells.read_cells(sheet, row, readers) for row in rows])
    return (values - values.mean(0)) / values.std(0, ddof=1)


def plan(request: Request[Limits]) -> Peptides:
    return Peptides(request)
