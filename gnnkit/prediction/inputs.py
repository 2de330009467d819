"""The graphs to predict for, from any kind of file, each with the rows that will show its predictions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gnnkit.adapters import dgl_graphs, pyg_graphs
from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.progress import log
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.data.store import DatasetNotFound, load_dataset
from gnnkit.datasets.published.tu import source as tu
from gnnkit.datasets.published.tu.files import read_tu
from gnnkit.datasets.user import graph6
from gnnkit.datasets.user.common import Example
from gnnkit.datasets.user.saved import graphs as saved_graphs
from gnnkit.datasets.user.tables.assembly import GRAPH_NAME, NODE_ID
from gnnkit.datasets.user.tables.finding import has_tables, open_tables
from gnnkit.datasets.user.tables.headers import GRAPH_ID, KEYS
from gnnkit.files.archives import Archive, Limits
from gnnkit.files.sheets import ENDINGS, MOLECULE_ENDINGS
from gnnkit.files.text import only_file
from gnnkit.prediction.items import Inputs, Item, Settings, note_of
from gnnkit.prediction.tables import columns_for, table_inputs

_NUMBERING: dict[Level, list[str]] = {
    "graph": ["graph"],
    "node": ["graph", "node"],
    "edge": ["graph", "src", "dst"],
}


def open_inputs(
    source: PathLike | None,
    tables: Mapping[Level, Path],
    wanted: Sequence[Field],
    level: Level,
    settings: Settings,
    files: ExitStack,
    *,
    from_tables: bool,
) -> Inputs:
    """`wanted` are the inputs that the run was trained on. `files` closes what is opened.

    `tables` are the files of `--edges` and the like. For a run `from_tables`, a lone sheet is an edge list.
    """
    named = {each: files.enter_context(Archive([path], settings)) for each, path in tables.items()}
    if source is None:
        return table_inputs(open_tables(None, named, settings), wanted, level, settings)
    path = Path(source).expanduser()
    if path.is_file() and dgl_graphs.is_dgl_file(path):
        return _saved("dgl", path, level, settings)
    if path.is_file() and path.suffix.lower() in pyg_graphs.ENDINGS:
        return _saved("pyg", path, level, settings)
    archive = files.enter_context(Archive([path], settings))
    if named or has_tables(archive):
        return table_inputs(open_tables(archive, named, settings), wanted, level, settings)
    if archive.matching("*_graph_indicator.txt"):
        return _tu(archive, level, settings)
    if library := _saved_by(archive):
        return replace(_saved(library, path, level, settings), members=archive.members)
    if from_tables and not any(each.name.lower().endswith(graph6.ENDINGS) for each in archive.members):
        return table_inputs(open_tables(archive, named, settings), wanted, level, settings)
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
    """Graphs that come without rows are named by their numbers, from 0, and by any ids that they keep."""
    of_graph, of_ends = GRAPH_NAME in schema.fields, NODE_ID in schema.fields and level != "graph"
    headings = [*_NUMBERING[level], *[GRAPH_ID] * of_graph, *KEYS[level] * of_ends]

    def items() -> Iterator[Item]:
        for number, example in zip(count() if numbers is None else numbers, examples, strict=False):
            if (record := example.record) is None:
                yield Item(None, [[str(number), *[""] * (len(headings) - 1)]], note_of(example.faults))
                continue
            ends = {"graph": [], "node": [np.arange(record.num_nodes)], "edge": [record.src, record.dst]}[
                level
            ]
            rows = len(ends[0]) if ends else 1
            columns: list[Any] = [[number] * rows, *ends]
            columns += [[record.graph[GRAPH_NAME.name].item()] * rows] if of_graph else []
            columns += [record.node[NODE_ID.name][end] for end in ends] if of_ends else []
            yield Item(
                record, [list(map(str, row)) for row in zip(*columns, strict=True)], note_of(example.faults)
            )

    return Inputs(headings, schema, items(), frozenset({"directed"}))


def _molecules(archive: Archive, wanted: Sequence[Field], level: Level, settings: Settings) -> Inputs:
    from gnnkit.datasets.published.molecular.from_smiles import description_for  # these need RDKit
    from gnnkit.datasets.user import smiles

    sheet = smiles.open_sheet(archive, settings.smiles_column)
    of_molecule = [field for field in wanted if field.level != "graph"]
    description = description_for(of_molecule) if of_molecule or not wanted else None
    if level != "graph" or description is None:
        raise sheet.error("the run was not trained on molecules that a SMILES describes, so give it graphs")
    fields, describe = description
    beside = [field for field in wanted if field.level == "graph"]
    layout = [columns_for(sheet, field, settings.decimal) for field in beside]

    def items() -> Iterator[Item]:
        # With a single column, an empty cell is an empty line.
        for row in smiles.molecule_rows(sheet, keep_gaps=len(sheet.headings) == 1):
            try:
                record = describe(smiles.molecule_in(sheet, row))
                yield Item(smiles.with_columns(record, sheet, row, layout), [row.cells])
            except InputError as fault:
                named = fault.column in (None, sheet.headings[sheet.key_position])
                yield Item(None, [row.cells], fault.cause if named else f"{fault.column}: {fault.cause}")

    schema = Schema((*fields, *beside))
    settable = frozenset({"smiles_column", "decimal"} if layout else {"smiles_column"})
    return Inputs(sheet.headings, schema, items(), settable, members=[sheet.member], changes=sheet.changes)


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
