"""The graphs to predict for, from any kind of file, each with the rows that will show its predictions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from gnnkit.adapters import dgl_graphs, pyg_graphs
from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.progress import log
from gnnkit.data import cells
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.data.store import DatasetNotFound, load_dataset
from gnnkit.datasets.published import zinc
from gnnkit.datasets.published.tu import source as tu
from gnnkit.datasets.published.tu.files import read_tu
from gnnkit.datasets.user import graph6
from gnnkit.datasets.user.common import Example
from gnnkit.datasets.user.saved import graphs as saved_graphs
from gnnkit.datasets.user.table_files import GRAPH_ID, TableFiles, has_tables
from gnnkit.datasets.user.targets import Columns
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.sheets import ENDINGS, MOLECULE_ENDINGS, Sheet
from gnnkit.files.text import only_file

_NUMBERING: dict[Level, list[str]] = {
    "graph": ["graph"],
    "node": ["graph", "node"],
    "edge": ["graph", "src", "dst"],
}


class Settings(Limits, frozen=True):
    smiles_column: str | None = None
    decimal: cells.Decimal = "auto"
    directed: bool | None = None  # None: as the training data was imported
    name: str | None = None  # of a TU set
    keep_repeated_edges: bool = False


@dataclass(frozen=True)
class Item:
    """One graph, or the reason why there is none."""

    record: GraphRecord | None
    rows: Sequence[Sequence[str | float | None]]  # one for each prediction
    note: str = ""
    lines: Sequence[int] = ()  # where the rows stand in their file, if graphs may be mixed there
    shown: Sequence[int] = ()  # which of the graph's predictions the rows are for, if not for all


@dataclass(frozen=True)
class Inputs:
    """In the records, a categorical field holds names, or else numbers in `schema`'s vocabulary."""

    headings: Sequence[str]
    schema: Schema
    items: Iterable[Item]
    settings: frozenset[str]  # those that have an effect on this kind of file, beside the limits
    scattered: bool = False  # the rows must be put back in the order of their `lines`
    numbers_only: bool = False  # its categories have no names of their own
    members: Sequence[Member] = ()  # the files that are read, where they were looked for
    sheet: Sheet | None = None  # the one whose rows are written out


def open_inputs(
    source: PathLike,
    wanted: Sequence[Field],
    level: Level,
    settings: Settings,
    files: ExitStack,
) -> Inputs:
    """`wanted` are the inputs that the run was trained on. `files` closes what is opened."""
    path = Path(source).expanduser()
    if path.is_file() and dgl_graphs.is_dgl_file(path):
        return _saved("dgl", path, level, settings)
    if path.is_file() and path.suffix.lower() in pyg_graphs.ENDINGS:
        return _saved("pyg", path, level, settings)
    archive = files.enter_context(Archive([path], settings))
    if has_tables(archive):
        return _tables(TableFiles.open(archive), wanted, level, settings)
    if archive.matching("*_graph_indicator.txt"):
        return _tu(archive, level, settings)
    if library := _saved_by(archive):
        return replace(_saved(library, path, level, settings), members=archive.members)
    member = only_file(archive, *graph6.ENDINGS, *ENDINGS, *MOLECULE_ENDINGS)
    if member.name.lower().endswith(graph6.ENDINGS):
        return replace(numbered(Schema(()), graph6.Graph6(member).examples(), level), members=[member])
    return _molecules(archive, wanted, level, settings)


def stored_dataset(source: PathLike, data_dir: PathLike | None) -> Dataset | None:
    """A file or folder comes before a dataset of the same name."""
    path = Path(source).expanduser()
    if path.is_file():
        return None
    try:
        return load_dataset(path if path.exists() else str(source), data_dir=data_dir)
    except DatasetNotFound as error:
        if not path.exists():
            raise InputError("no such file, folder or dataset", path=path) from error
        return None


def _note(faults: Sequence[InputError]) -> str:
    if not faults:
        return ""
    first, more = faults[0], f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    name = first.path and Path(first.path).name
    return f"{InputError(first.cause, path=name, line=first.line, column=first.column)}{more}"


def _saved_by(archive: Archive) -> str | None:
    """The library, for a folder of its files, or for what `torch.save` wrote under another ending."""
    names = [member.name.lower() for member in archive.members]
    if any(name.endswith((*graph6.ENDINGS, ".csv", ".tsv", *MOLECULE_ENDINGS)) for name in names):
        return None
    if any(name.endswith(pyg_graphs.ENDINGS) or name == "data.pkl" for name in names):
        return "pyg"
    return "dgl" if any(name.endswith(dgl_graphs.ENDINGS) for name in names) else None


def _saved(library: str, path: Path, level: Level, settings: Settings) -> Inputs:
    limits = {name: getattr(settings, name) for name in Limits.__struct_fields__}
    reader = saved_graphs.SavedGraphs(library, path, saved_graphs.Settings(split="random", **limits))
    return replace(numbered(reader.schema, reader.examples(), level), numbers_only=not reader.described)


def numbered(
    schema: Schema, examples: Iterable[Example], level: Level, numbers: Iterable[int] | None = None
) -> Inputs:
    """Graphs that come without rows are named by their numbers, from 0."""

    def items() -> Iterator[Item]:
        for number, example in zip(count() if numbers is None else numbers, examples, strict=False):
            record = example.record
            if record is None or level == "graph":
                within: Iterable[Sequence[object]] = [[""] * (len(_NUMBERING[level]) - 1)]
            elif level == "node":
                within = ([node] for node in range(record.num_nodes))
            else:
                within = np.stack([record.src, record.dst], axis=1).tolist()
            yield Item(record, [[str(number), *map(str, each)] for each in within], _note(example.faults))

    return Inputs(_NUMBERING[level], schema, items(), frozenset({"directed"}))


def _molecules(archive: Archive, wanted: Sequence[Field], level: Level, settings: Settings) -> Inputs:
    from gnnkit.datasets.user import molecules, smiles  # they need RDKit

    sheet = smiles.open_sheet(archive, settings.smiles_column)
    of_molecule = [field for field in wanted if field.level != "graph"]
    as_zinc = any(field.vocabulary in ((zinc.ATOMS,), (zinc.BONDS,)) for field in wanted)
    described = of_molecule and all(f.name == "x" and f.vocabulary and f.columns for f in of_molecule)
    if level != "graph" or not (as_zinc or described or not wanted):
        raise sheet.error("the run was not trained on molecules from SMILES or ZINC, so give it graphs")
    describe = molecules.describe_as_zinc if as_zinc else molecules.describe
    beside = [field for field in wanted if field.level == "graph"]
    layout = [_columns(sheet, field, settings.decimal) for field in beside]

    def items() -> Iterator[Item]:
        # With a single column, an empty cell is an empty line.
        for row in smiles.molecule_rows(sheet, keep_gaps=len(sheet.headings) == 1):
            try:
                record = describe(smiles.molecule_in(sheet, row))
                yield Item(smiles.with_columns(record, sheet, row, layout), [row.cells])
            except InputError as fault:
                named = fault.column in (None, sheet.headings[sheet.key_position])
                yield Item(None, [row.cells], fault.cause if named else f"{fault.column}: {fault.cause}")

    fields = zinc.SCHEMA.fields if as_zinc else (molecules.ATOMS, molecules.BONDS)
    schema = Schema((*fields, *beside))
    settable = frozenset({"smiles_column", "decimal"} if layout else {"smiles_column"})
    return Inputs(sheet.headings, schema, items(), settable, members=[sheet.member], sheet=sheet)


def _tu(archive: Archive, level: Level, settings: Settings) -> Inputs:
    """A graph without nodes keeps its row."""
    files = read_tu(
        archive, settings.name, keep_repeats=settings.keep_repeated_edges, decimal=settings.decimal
    )
    for change in files.changes:
        log.warning("%s", change)
    columns = {field: values for field, values in tu.columns_of(files) if field.role == "input"}
    graphs = {row: graph for graph, row in enumerate(files.graph_rows.tolist())}
    examples = (
        Example(tu.record_of(files, columns, graphs[row]))
        if row in graphs
        else Example(None, [InputError("the graph has no nodes")])
        for row in range(files.listed)
    )
    settable = frozenset({"name", "keep_repeated_edges", "decimal", "directed"})
    return replace(
        numbered(Schema(tuple(columns)), examples, level), settings=settable, members=archive.members
    )


def _tables(tables: TableFiles, wanted: Sequence[Field], level: Level, settings: Settings) -> Inputs:
    for field in wanted:
        if field.level not in tables.sheets:
            raise tables.sheets["node"].error("the run has graph inputs, so graphs.csv must stand beside it")
    layout = [_columns(tables.sheets[field.level], field, settings.decimal) for field in wanted]
    sheet = tables.sheets.get(level)

    def items() -> Iterator[Item]:
        for example in tables.examples(layout):
            record, rows = None if example.faults else example.record, example.rows[level]
            if sheet is None:
                yield Item(record, [[example.name]], _note(example.faults))
            elif rows:
                yield Item(record, [r.cells for r in rows], _note(example.faults), [r.line for r in rows])
            elif example.faults:
                log.warning("no prediction: %s", example.faults[0])

    headings, settable = sheet.headings if sheet else [GRAPH_ID], frozenset({"decimal", "directed"})
    members = [each.member for each in tables.sheets.values()]
    return Inputs(
        headings,
        Schema(tuple(wanted)),
        items(),
        settable,
        scattered=sheet is not None,
        members=members,
        sheet=sheet,
    )


def _columns(sheet: Sheet, field: Field, decimal: cells.Decimal) -> Columns:
    """By the run's own column names, whatever else the file holds and in whatever order."""
    by_number = (
        [f"{field.name}_{number}" for number in range(field.width)] if field.width > 1 else [field.name]
    )
    positions = [sheet.require(name) for name in field.columns or by_number]
    if field.vocabulary:
        return Columns(
            msgspec.structs.replace(field, dtype="str"), [(at, cells.category_name) for at in positions]
        )
    surveys = cells.survey(sheet, positions)
    marks = {at: cells.decimal_mark(sheet, at, surveys, decimal) for at in positions}
    dtype = "float64" if field.dtype == "float64" else "float32"
    readers = [cells.number_reader(marks[at], optional=field.may_have_gaps, dtype=dtype) for at in positions]
    return Columns(msgspec.structs.replace(field, dtype=dtype), list(zip(positions, readers, strict=True)))
