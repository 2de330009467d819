"""The graph-property archives of the Open Graph Benchmark (Hu et al. 2020), with their own splits."""

from typing import Literal

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.data.cells import MOST_CATEGORIES
from gnnkit.data.columns import edge_ends, take
from gnnkit.data.numbers import Table
from gnnkit.data.records import PARTS, Array, GraphColumns
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.molecular.ogb_fields import ATOMS, BONDS, SMILES, target_field
from gnnkit.datasets.published.molecular.ogb_files import LARGEST, Files, read_files, read_mapping
from gnnkit.datasets.published.molecular.subsets import chosen_graphs
from gnnkit.datasets.source import Remarks, Request, WholePlan
from gnnkit.datasets.user.targets import describe_targets
from gnnkit.files.archives import Archive, Limits

VERSION = 1
OPTIONS = {"n", "source"}

_HOST = "http://snap.stanford.edu/ogb/data/graphproppred"
# The sets that the catalogue has no entry for.
_ADDRESSES = {
    **{f"ogbg-mol{n}": f"{_HOST}/csv_mol_download/{n}.zip" for n in ("clintox", "muv", "pcba", "toxcast")},
    "ogbg-ppa": f"{_HOST}/ogbg_ppi_medium.zip",
}
_BY_AVERAGE_PRECISION = ("muv", "pcba", "ogbg_molmuv", "ogbg_molpcba")  # as zipped, and as OGB renames them


class Settings(Limits, frozen=True):
    name: str | None = None  # of a set to download
    split: str | None = None  # a folder under split/, where there are several
    task: Literal["auto", "classification", "regression"] = "auto"
    directed: bool = False  # True: an edge gets no reverse


class Graphs(WholePlan):
    def __init__(self, request: Request[Settings], archive: Archive) -> None:
        settings, entry = request.settings, request.entry
        files = read_files(archive, settings.split, coded=not entry.general)
        if not entry.general and (found := Counts.of(files.split)) != entry.counts:
            theirs, ours = (" / ".join(f"{c[p]:,}" for p in PARTS) for c in (found, entry.counts or found))
            cause = f"its split has {theirs} graphs, and that of {entry.name} has {ours}"
            raise InputError(f"{cause}. `gnnkit generate ogb` imports any OGB archive", path=str(archive))
        names, smiles = read_mapping(archive, files)
        inputs = _inputs(archive, files, molecular=not entry.general or smiles is not None)
        classes = _count_classes(files, settings.task)
        target = target_field(files.labels.shape[1], classes, names)
        labels = np.nan_to_num(files.labels, nan=MISSING_CLASS) if classes else files.labels
        graph = {"y": labels.astype(target.dtype).reshape(len(files), *target.shape)}
        graph |= {"smiles": np.array(smiles, object)} if smiles else {}
        self.schema = Schema((*inputs, target, *([SMILES] if smiles else [])), _metric(classes, files.folder))

        kept, split = chosen_graphs(request, files.split, labels[:, 0] if classes else None)
        self.columns = take(_columns(files, inputs, graph, 1 if settings.directed else 2), kept)
        changes = describe_targets(self.schema, ["graph-label"]) if entry.general else []
        if unsplit := len(files) - Counts.of(files.split).total:
            changes.append(f"Left out {unsplit:,} graphs that are in no part of the split.")
        self.own_splits, self.own_remarks = [split], Remarks(changes=changes)


def _columns(files: Files, inputs: dict[Field, Array], graph: dict[str, Array], copies: int) -> GraphColumns:
    """With two `copies`, each edge gets its reverse."""
    src, dst = files.ends[:, :copies].ravel(), files.ends[:, ::-1][:, :copies].ravel()
    offsets = files.node_offsets, copies * files.edge_offsets
    _, everywhere = edge_ends(GraphColumns(*offsets, src, dst))
    order = np.argsort(everywhere * (src.max(initial=0) + 1) + src, kind="stable")
    values = {field.level: each for field, each in inputs.items()}
    node = {"x": values["node"]} if "node" in values else {}
    edge = {"x": values["edge"][order // copies]} if "edge" in values else {}
    return GraphColumns(*offsets, src[order].astype(np.int32), dst[order].astype(np.int32), node, edge, graph)


def _inputs(archive: Archive, files: Files, *, molecular: bool) -> dict[Field, Array]:
    """A molecule's codes are categories. Other sets do not describe their columns, so those are numbers."""
    tables = files.features
    widths = {level: table.values.shape[1] for level, table in tables.items()}
    if molecular or (widths == {"node": ATOMS.width, "edge": BONDS.width} and _are_whole(tables)):
        for field in (ATOMS, BONDS):
            if widths.get(field.level) != field.width:
                raise archive.lacks(f"raw/{field.level}-feat.csv.gz of {field.width} columns")
        return {field: _codes(tables[field.level], field) for field in (ATOMS, BONDS)}
    return {
        Field("x", level, "input", "float32", (widths[level],)): _single(tables[level])
        for level in LEVELS
        if level in tables
    }


def _single(table: Table) -> Array:
    for row, column in np.argwhere(np.abs(table.values) > LARGEST)[:1].tolist():
        raise table.error(row, f"{table.values[row, column]:g} is too large for float32", column + 1)
    return table.values.astype(np.float32)


def _are_whole(tables: dict[str, Table]) -> bool:
    return all((table.values % 1 == 0).all() for table in tables.values())


def _codes(table: Table, field: Field) -> Array:
    sizes = np.array([len(names) for names in field.vocabulary or ()])
    codes = table.values.clip(0, sizes - 1).astype(np.int64, copy=False)
    for row, column in np.argwhere(codes != table.values)[:1].tolist():
        cause = f"{table.values[row, column]:g} is no code for {field.column_name(column)!r}"
        raise table.error(row, f"{cause}, which runs from 0 to {sizes[column] - 1}", column + 1)
    return codes


def _count_classes(files: Files, task: str) -> int | None:
    """None for numbers. Unasked, labels are classes if they are 0 and 1, or one column of 0 to k."""
    labels = files.labels
    seen = np.unique(labels[~np.isnan(labels)])
    counting = labels.shape[1] == 1 and np.array_equal(seen, np.arange(min(len(seen), MOST_CATEGORIES)))
    if task == "regression" or (task == "auto" and not (counting or np.isin(seen, (0, 1)).all())):
        return None
    for row, column in np.argwhere((labels < 0) | (labels >= MOST_CATEGORIES) | (labels % 1 > 0))[
        :1
    ].tolist():
        cause = f"{labels[row, column]:g} is not the number of a class"
        raise InputError(cause, path=str(files.label_file), line=row + 1, column=column + 1)
    return max(int(seen.max(initial=0)) + 1, 2)


def _metric(classes: int | None, folder: str) -> str:
    if classes != 2:
        return "accuracy" if classes else "rmse"
    return "average-precision" if folder in _BY_AVERAGE_PRECISION else "roc-auc"


def plan(request: Request[Settings]) -> Graphs:
    if request.source or request.entry.urls:
        request.refuse_setting("name", "it only says which set to download")
        return Graphs(request, request.files())
    if request.settings.name is None:
        raise InputError("name an OGB archive with --from PATH, or one to download with --set name=NAME")
    name = choose(request.settings.name, _ADDRESSES, "OGB set outside the catalogue:")
    return Graphs(request, request.files([_ADDRESSES[name]]))
