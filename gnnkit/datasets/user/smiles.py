"""The user's molecules, from a sheet with a column of SMILES and any columns of targets."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data import cells
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common, molecules
from gnnkit.datasets.user.common import SPLIT, Example, Import, Reader
from gnnkit.datasets.user.scaffolds import scaffold_id
from gnnkit.datasets.user.splits import part_named
from gnnkit.datasets.user.targets import describe_targets, listed, sheet_targets, with_task
from gnnkit.files.archives import Archive
from gnnkit.files.sheets import ENDINGS, Row, Sheet
from gnnkit.files.text import only_file

VERSION = 2
OPTIONS = common.OPTIONS

_SMILES = Field("smiles", "graph", "extra", "str")


class Settings(common.Settings, frozen=True):
    split: Literal["auto", "random", "scaffold"] = "auto"  # type: ignore[assignment]
    smiles_column: str | None = None
    decimal: cells.Decimal = "auto"


def open_sheet(archive: Archive, column: str | None) -> Sheet:
    hint = "" if column else ". Name the column with --set smiles_column=NAME, or add a header"
    return Sheet(only_file(archive, *ENDINGS, ".smi"), column or "smiles", loosely=not column, hint=hint)


def molecule_in(sheet: Sheet, row: Row) -> molecules.Chem.Mol:
    (molecule,) = cells.read_cells(sheet, row, [(sheet.key_position, _parse)])
    sheet.member.limits.check_nodes(molecule.GetNumAtoms(), sheet.member, row.line)
    return molecule


def _parse(text: str) -> molecules.Chem.Mol:
    if cells.is_gap(text):
        raise ValueError("there is no SMILES")
    return molecules.parse(text)


class _Numbering:
    """From names to their numbers in a field's vocabulary, whose last name stands for all others."""

    def __init__(self, field: Field) -> None:
        self.columns = [{name: at for at, name in enumerate(names)} for names in field.vocabulary or ()]

    def __call__(self, names: Array) -> Array:
        pairs = zip(self.columns, names.T.tolist(), strict=True)
        return np.array([[known.get(name, len(known) - 1) for name in each] for known, each in pairs], int).T


class Molecules(Reader):
    def __init__(self, request: Request[Settings]) -> None:
        settings = request.settings
        self.sheet = sheet = open_sheet(request.files(), settings.smiles_column)
        self.by_scaffold = settings.split == "scaffold"
        self.split_level = None if sheet.find(SPLIT) is None else "graph"
        self.split_at = sheet.find(SPLIT) if settings.split == "auto" else None
        if not request.target:
            held = listed([heading for heading in sheet.headings if heading])
            raise sheet.error(f"name what to predict with --target COLUMN. Its columns are {held}")
        positions = [sheet.require(name) for name in request.target]
        if sheet.key_position in positions:
            raise sheet.error(
                "the molecules cannot be their own target", sheet.header_line, sheet.key_position
            )
        surveys = cells.survey(sheet, positions)
        self.targets = sheet_targets(sheet, "graph", positions, surveys, settings.task, settings.decimal)
        fields = (molecules.ATOMS, molecules.BONDS, self.targets.field, _SMILES)
        self.schema = with_task(fields, binary_metric="roc-auc")
        self.atoms, self.bonds = _Numbering(molecules.ATOMS), _Numbering(molecules.BONDS)

    def examples(self) -> Iterator[Example]:
        for row in self.sheet.rows():
            try:
                molecule = molecule_in(self.sheet, row)
                record = self._record(molecules.describe(molecule), row)
            except InputError as fault:
                yield Example(None, [fault])
            else:
                yield Example(record, scaffold=scaffold_id(molecule) if self.by_scaffold else 0)

    def _record(self, named: GraphRecord, row: Row) -> GraphRecord:
        sheet = self.sheet
        graph = {
            "y": np.reshape(cells.read_cells(sheet, row, self.targets.readers), self.targets.field.shape),
            _SMILES.name: np.array(row.cells[sheet.key_position].strip(), object),
        }
        if self.split_at is not None:
            graph[SPLIT] = np.array(cells.read_cells(sheet, row, [(self.split_at, part_named)]))
        node, edge = {"x": self.atoms(named.node["x"])}, {"x": self.bonds(named.edge["x"])}
        return replace(named, node=node, edge=edge, graph=graph)

    def changes(self) -> list[str]:
        return [*self.sheet.changes(), *describe_targets(self.schema)]


def plan(request: Request[Settings]) -> Import:
    return Import(request, Molecules(request))
