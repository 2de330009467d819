"""The user's molecules, from a sheet of SMILES, a .smi or an SDF file, with any targets and inputs."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.text import counted
from gnnkit.data import cells
from gnnkit.data.cells import Survey
from gnnkit.data.columns import array_dtype
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common, molecules, sdf, smi
from gnnkit.datasets.user.common import SPLIT, Example, Import, Reader
from gnnkit.datasets.user.scaffolds import scaffold_id
from gnnkit.datasets.user.splits import SPELLINGS, names_parts, part_named
from gnnkit.datasets.user.targets import (
    Columns,
    describe_targets,
    listed,
    sheet_categories,
    sheet_numbers,
    sheet_targets,
    with_task,
)
from gnnkit.files.archives import WORKBOOK_ENDINGS, Archive
from gnnkit.files.sheets import ENDINGS, MOLECULE_ENDINGS, SDF_ENDINGS, SMI_ENDINGS, Row, Sheet
from gnnkit.files.text import only_file

VERSION = 2
OPTIONS = common.OPTIONS

_SMILES = Field("smiles", "graph", "extra", "str")
_NOT_A_NUMBER = " (if the column is not numeric, list it in --set categories=A,B)"


class Settings(common.Settings, frozen=True):
    split: Literal["auto", "random", "scaffold"] = "auto"  # type: ignore[assignment]
    smiles_column: str | None = None
    inputs: tuple[str, ...] = ()  # further columns that a model sees, such as a temperature
    categories: tuple[str, ...] = ()  # inputs that are categories though they are written as numbers
    decimal: cells.Decimal = "auto"


def open_sheet(archive: Archive, column: str | None) -> Sheet:
    member = only_file(archive, *ENDINGS, *MOLECULE_ENDINGS)
    name = member.name.lower()
    is_text = not name.endswith(WORKBOOK_ENDINGS)
    if name.endswith(SDF_ENDINGS) or (is_text and sdf.is_sdf(member)):
        return sdf.SdfSheet(member, column)
    if name.endswith(SMI_ENDINGS):
        return smi.open_smi(member, column)
    hint = "" if column else ". Name the column with --set smiles_column=NAME, or add a header"
    try:
        return Sheet(member, column or "smiles", loosely=not column, hint=hint)
    except InputError:
        if column or not (is_text and smi.starts_with_molecule(member)):
            raise
        return smi.open_smi(member, None)


def molecule_rows(sheet: Sheet, *, keep_gaps: bool = False) -> Iterator[Row]:
    return sheet.with_structures() if isinstance(sheet, sdf.SdfSheet) else sheet.rows(keep_gaps=keep_gaps)


def with_columns(record: GraphRecord, sheet: Sheet, row: Row, layout: Sequence[Columns]) -> GraphRecord:
    """With the row's values as the graph's own fields."""
    graph = {
        each.field.name: np.reshape(
            np.array(cells.read_cells(sheet, row, each.readers), array_dtype(each.field)), each.field.shape
        )
        for each in layout
    }
    return replace(record, graph=graph)


def molecule_in(sheet: Sheet, row: Row) -> molecules.Chem.Mol:
    (molecule,) = cells.read_cells(sheet, row, [(sheet.key_position, _parse)])
    sheet.member.limits.check_nodes(molecule.GetNumAtoms(), sheet.member, row.line)
    return molecule


def _parse(text: str) -> molecules.Chem.Mol:
    if cells.is_gap(text):
        raise ValueError("there is no SMILES")
    return molecules.parse(text)


def _split_column(sheet: Sheet, taken: Collection[int]) -> int | None:
    """That named `split`, or else the first that holds only train, val and test."""
    if (named := sheet.find(SPLIT)) is not None:
        return named
    first = next((row.cells for row in sheet.rows() if not row.fault), [])
    likely = [at for at, cell in enumerate(first) if cell.strip().lower() in SPELLINGS and at not in taken]
    return next((at for at, column in cells.survey(sheet, likely).items() if names_parts(column.names)), None)


class _Numbering:
    """From names to their numbers in a field's vocabulary, whose last name stands for all others."""

    def __init__(self, field: Field) -> None:
        self.headings = field.columns or ()
        self.columns = [{name: at for at, name in enumerate(names)} for names in field.vocabulary or ()]
        self.others: set[str] = set()

    def __call__(self, names: Array) -> Array:
        numbers = []
        for heading, known, each in zip(self.headings, self.columns, names.T.tolist(), strict=True):
            # RDKit gives metals and lone hydrogens no hybridisation, and the file did not either.
            self.others.update(f"{heading} {name}" for name in set(each) - known.keys() - {"unspecified"})
            numbers.append([known.get(name, len(known) - 1) for name in each])
        return np.array(numbers, int).T


class Molecules(Reader):
    def __init__(self, request: Request[Settings]) -> None:
        self.settings = settings = request.settings
        self.sheet = sheet = open_sheet(request.files(), settings.smiles_column)
        self.by_scaffold = settings.split == "scaffold"
        if not request.target:
            held = listed([heading for heading in sheet.headings if heading])
            raise sheet.error(f"name what to predict with --target COLUMN. Its columns are {held}")
        targets = [sheet.require(name) for name in request.target]
        if sheet.key_position in targets:
            raise sheet.error(
                "the molecules cannot be their own target", sheet.header_line, sheet.key_position
            )
        coded = [sheet.require(name) for name in settings.categories]
        inputs = list(dict.fromkeys([*map(sheet.require, settings.inputs), *coded]))
        self.split_at = split_at = _split_column(sheet, {*targets, *inputs})
        self.split_level = None if split_at is None else "graph"
        taken = {sheet.key_position: "the molecules", split_at: "the split"} | dict.fromkeys(
            targets, "a target"
        )
        for at in inputs:
            if at in taken:
                raise sheet.error(f"it holds {taken[at]}, so it cannot be an input", sheet.header_line, at)
        self.unused = [name for at, name in enumerate(sheet.headings) if name and at not in {*taken, *inputs}]

        surveys = cells.survey(sheet, [*targets, *inputs])
        self.layout = [
            *self._inputs(inputs, coded, surveys),
            sheet_targets(sheet, "graph", targets, surveys, settings.task, settings.decimal),
            Columns(_SMILES, [(sheet.key_position, str)]),
        ]
        fields = (molecules.ATOMS, molecules.BONDS, *(each.field for each in self.layout))
        self.schema = with_task(fields, binary_metric="roc-auc")
        if split_at is not None and settings.split == "auto":
            self.layout.append(Columns(Field(SPLIT, "graph", "extra", "int8"), [(split_at, part_named)]))
        self.atoms, self.bonds = _Numbering(molecules.ATOMS), _Numbering(molecules.BONDS)
        self.unread: Counter[str] = Counter()

    def _inputs(
        self, inputs: list[int], coded: list[int], surveys: Mapping[int, Survey]
    ) -> Iterator[Columns]:
        sheet = self.sheet
        for at in inputs:
            if surveys[at].names == {""}:
                raise sheet.error("the input has no values", sheet.header_line, at)
        numbers = [at for at in inputs if surveys[at].numeric and at not in coded]
        categories = [at for at in inputs if at not in numbers]
        if numbers:
            yield sheet_numbers(sheet, "graph", numbers, surveys, self.settings.decimal, hint=_NOT_A_NUMBER)
        if categories:
            yield sheet_categories(sheet, "graph", categories, surveys, name="categories" if numbers else "x")

    def examples(self) -> Iterator[Example]:
        self.unread.clear()
        for row in molecule_rows(self.sheet):
            try:
                molecule = molecule_in(self.sheet, row)
                named = with_columns(molecules.describe(molecule), self.sheet, row, self.layout)
            except InputError as fault:
                yield Example(None, [fault])
                continue
            self.unread.update(molecules.unread_in(row.cells[self.sheet.key_position]))
            node, edge = {"x": self.atoms(named.node["x"])}, {"x": self.bonds(named.edge["x"])}
            scaffold = scaffold_id(molecule) if self.by_scaffold else 0
            yield Example(replace(named, node=node, edge=edge), scaffold=scaffold)

    def changes(self) -> list[str]:
        changes = self.sheet.changes()
        changes += [f"Passed over {what} in {counted(n, 'molecule')}." for what, n in self.unread.items()]
        if others := sorted(self.atoms.others | self.bonds.others):
            changes.append(f"Stored as 'other', and so not told apart: {listed(others)}.")
        for field in self.schema.at("graph", "input"):
            kind = "Categorical" if field.vocabulary else "Numeric"
            changes.append(f"{kind} inputs beside the molecule: {listed(field.columns or ())}.")
        if self.split_at is not None and self.settings.split == "auto":
            changes.append(f"The split is read from {self.sheet.headings[self.split_at]!r}.")
        if self.unused:
            changes.append(f"Not used: {listed(self.unused)}. --set inputs=A,B makes columns inputs.")
        return [*changes, *describe_targets(self.schema)]


def plan(request: Request[Settings]) -> Import:
    return Import(request, Molecules(request))
