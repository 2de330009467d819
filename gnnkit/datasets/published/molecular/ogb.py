"""The graph-property archives of the Open Graph Benchmark (Hu et al. 2020), with their own splits."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.data.cells import MOST_CATEGORIES
from gnnkit.data.columns import edge_ends
from gnnkit.data.numbers import Table
from gnnkit.data.records import PARTS, Array, GraphColumns, GraphRecord
from gnnkit.data.schema import MISSING_CLASS, Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.molecular.ogb_fields import ATOMS, BONDS, SMILES, target_field
from gnnkit.datasets.published.molecular.ogb_files import Files, read_files, read_mapping
from gnnkit.datasets.published.molecular.subsets import chosen_graphs
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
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


class Graphs(StreamedPlan):
    def __init__(self, request: Request[Settings], archive: Archive) -> None:
        settings, entry = request.settings, request.entry
        self.files = files = read_files(archive, settings.split)
        if not entry.general and (found := Counts.of(files.split)) != entry.counts:
            theirs, ours = (" / ".join(f"{c[p]:,}" for p in PARTS) for c in (found, entry.counts or found))
            cause = f"its split has {theirs} graphs, and that of {entry.name} has {ours}"
            raise InputError(f"{cause}. `gnnkit generate ogb` imports any OGB archive", path=str(archive))
        names, self.smiles = read_mapping(archive, files)
        self.inputs = _inputs(archive, files, molecular=not entry.general or self.smiles is not None)
        classes = _count_classes(files, settings.task)
        target = target_field(files.labels.shape[1], classes, names)
        labels = np.nan_to_num(files.labels, nan=MISSING_CLASS).astype(np.int64) if classes else files.labels
        self.targets, self.directed = labels.reshape(len(files), *target.shape), settings.directed
        fields = (*self.inputs, target, *([SMILES] if self.smiles else []))
        self.schema = Schema(fields, _metric(classes, files.folder))

        self.kept, split = chosen_graphs(request, files.split, labels[:, 0] if classes else None)
        self.total, self.own_splits = len(self.kept), [split]
        changes = describe_targets(self.schema, ["graph-label"]) if entry.general else []
        if unsplit := len(files) - Counts.of(files.split).total:
            changes.append(f"Left out {unsplit:,} graphs that are in no part of the split.")
        self.own_remarks = Remarks(changes=changes)

    def graphs(self) -> Iterator[GraphRecord]:
        files, values = self.files, {field.level: each for field, each in self.inputs.items()}
        src, dst, rows, edges = _stored_edges(files, self.directed)
        nodes, edge_x = files.node_offsets.tolist(), values["edge"][rows] if "edge" in values else None
        for k in self.kept.tolist():
            own = slice(edges[k], edges[k + 1])
            yield GraphRecord(
                nodes[k + 1] - nodes[k],
                src[own],
                dst[own],
                {"x": values["node"][nodes[k] : nodes[k + 1]]} if "node" in values else {},
                {} if edge_x is None else {"x": edge_x[own]},
                {"y": self.targets[k, ...]} | ({"smiles": np.array(self.smiles[k])} if self.smiles else {}),
            )


def _stored_edges(files: Files, directed: bool) -> tuple[Array, Array, Array, list[int]]:
    """Sources, destinations, their rows in the file, and offsets. One sort here spares one for each graph."""
    copies = 1 if directed else 2
    src, dst = files.ends[:, :copies].ravel(), files.ends[:, ::-1][:, :copies].ravel()
    offsets = copies * files.edge_offsets
    _, everywhere = edge_ends(GraphColumns(files.node_offsets, offsets, src, dst))
    order = np.argsort(everywhere * (src.max(initial=0) + 1) + src, kind="stable")
    return src[order].astype(np.int32), dst[order].astype(np.int32), order // copies, offsets.tolist()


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
        Field("x", level, "input", "float32", (widths[level],)): tables[level].values
        for level in ("node", "edge")
        if level in tables
    }


def _are_whole(tables: dict[str, Table]) -> bool:
    return all((table.values % 1 == 0).all() for table in tables.values())


def _codes(table: Table, field: Field) -> Array:
    sizes = np.array([len(names) for names in field.vocabulary or ()])
    codes = table.values.clip(0, sizes - 1).astype(np.int64)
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
