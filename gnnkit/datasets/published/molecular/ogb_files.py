"""The CSV files of one of OGB's graph-property archives, checked against each other."""

import csv
import math
from dataclasses import dataclass

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.data.columns import offsets_of
from gnnkit.data.numbers import Table, read_table
from gnnkit.data.records import Array, Split
from gnnkit.files.archives import Archive, Member
from gnnkit.files.text import read_lines

LARGEST = float(np.finfo(np.float32).max)

_NEEDED = ("num-node-list.csv", "num-edge-list.csv", "edge.csv", "graph-label.csv")
_PARTS = ("train.csv", "valid.csv", "test.csv")


@dataclass(frozen=True)
class Files:
    """Each edge stands once, with its ends numbered within its graph. A missing label is NaN."""

    folder: str
    node_offsets: Array
    edge_offsets: Array
    ends: Array
    features: dict[str, Table]  # by level
    labels: Array
    label_file: Member
    split: Split

    def __len__(self) -> int:
        return len(self.labels)


def read_files(archive: Archive, split_name: str | None, *, coded: bool = False) -> Files:
    """With `coded`, the features must be whole numbers, which are quicker to read."""
    if archive.find("data.npz") and not archive.find("edge.csv"):
        raise archive.lacks("raw/edge.csv.gz: gnnkit reads OGB's CSV archives, not its binary ones")
    found = {name: archive.find(name) for name in _NEEDED}
    if missing := [f"raw/{name}.gz" for name, member in found.items() if member is None]:
        raise archive.lacks(" and no ".join(missing))
    node_list, edge_list, edge_file, label_file = map(archive.require, _NEEDED)
    split_files = _split_files(archive, split_name)

    nodes = _counts(node_list, 1)
    archive.limits.check_nodes(nodes.values.max(initial=0), node_list)
    edges = _with_rows(_counts(edge_list, 0), len(nodes), "graphs", node_list)
    node_offsets, edge_offsets = offsets_of(nodes.values[:, 0]), offsets_of(edges.values[:, 0])
    ends = _with_rows(read_table(edge_file, whole=True, width=2), edge_offsets[-1], "edges", edge_list)
    sizes = np.repeat(nodes.values, edges.values[:, 0], axis=0)
    for row, column in np.argwhere((ends.values < 0) | (ends.values >= sizes))[:1].tolist():
        cause = f"there is no node {ends.values[row, column]}: its graph has {sizes[row, 0]}, from 0"
        raise ends.error(row, cause, column + 1)

    features = {}
    for level, rows, listed in (("node", node_offsets[-1], node_list), ("edge", edge_offsets[-1], edge_list)):
        if member := archive.find(f"{level}-feat.csv"):
            features[level] = _with_rows(read_table(member, whole=coded), rows, f"{level}s", listed)
    labels, split = _labels(label_file, len(nodes)), _split(split_files, len(nodes))
    folder = edge_file.path.parent.parent.name or archive.paths[0].resolve().name
    return Files(folder, node_offsets, edge_offsets, ends.values, features, labels, label_file, split)


def _counts(member: Member, least: int) -> Table:
    table = read_table(member, whole=True, width=1)
    for row in np.flatnonzero(table.values < least)[:1]:
        raise table.error(row, f"a count must be at least {least}, not {table.values[row, 0]}")
    return table


def _with_rows(table: Table, rows: int, what: str, listed: Member) -> Table:
    if len(table) != rows:
        cause = f"it has {len(table):,} rows, but {listed.path.name} counts {rows:,} {what}"
        raise InputError(cause, path=str(table.member))
    return table


def _labels(member: Member, graphs: int) -> Array:
    """Where there is one column, a missing label is an empty line."""
    rows = [row or [""] for row in csv.reader(read_lines(member))]
    while len(rows) > graphs and not "".join(rows[-1]).strip():
        rows.pop()
    if len(rows) != graphs:
        raise InputError(f"it has {len(rows):,} rows for {graphs:,} graphs", path=str(member))
    labels = np.empty((graphs, len(rows[0]) if rows else 1))
    for line, cells in enumerate(rows, 1):
        if len(cells) != labels.shape[1]:
            cause = f"{len(cells)} values, where {labels.shape[1]} are expected"
            raise InputError(cause, path=str(member), line=line)
        try:
            labels[line - 1] = [float(cell) if cell.strip() else math.nan for cell in cells]
        except ValueError as error:
            cause = f"a label must be a number or a class's number ({error})"
            raise InputError(cause, path=str(member), line=line) from error
    for row, column in np.argwhere(np.abs(labels) > LARGEST)[:1].tolist():
        cause = f"{labels[row, column]:g} is not a finite float32"
        raise InputError(cause, path=str(member), line=row + 1, column=column + 1)
    labels[np.isnan(labels)] = np.nan  # NaN has many bit patterns, and ids are taken over bits
    return labels


def _split_files(archive: Archive, name: str | None) -> list[Member]:
    folders = sorted({member.path.parent.name for part in _PARTS for member in archive.matching(part)})
    if name is None and len(folders) > 1:
        cause = f"it holds the splits {', '.join(folders)}; choose one with --set split=NAME"
        raise InputError(cause, path=str(archive))
    folder = choose(name, folders, "split") if name and folders else next(iter(folders), "scaffold")
    members = []
    for part in _PARTS:
        inside = [member for member in archive.matching(part) if member.path.parent.name == folder]
        if not inside:
            raise archive.lacks(f"split/{folder}/{part}.gz")
        members.append(inside[0])
    return members


def _split(members: list[Member], graphs: int) -> Split:
    taken, parts = np.zeros(graphs, bool), []
    for member in members:
        table = read_table(member, whole=True, width=1)
        numbers = table.values[:, 0]
        if not len(numbers):
            raise InputError("it names no graph", path=str(member))
        for row in np.flatnonzero((numbers < 0) | (numbers >= graphs))[:1]:
            raise table.error(row, f"there is no graph {numbers[row]}: they run from 0 to {graphs - 1}")
        repeated = np.ones(len(numbers), bool)
        repeated[np.unique(numbers, return_index=True)[1]] = False
        for row in np.flatnonzero(repeated | taken[numbers])[:1]:
            raise table.error(row, f"graph {numbers[row]} is in the split already")
        taken[numbers] = True
        parts.append(numbers)
    return Split(parts[0], parts[1], parts[2])


def read_mapping(archive: Archive, files: Files) -> tuple[tuple[str, ...] | None, list[str] | None]:
    """The labels' names and the molecules' SMILES, as far as `mapping/mol.csv.gz` gives them."""
    member = archive.find("mol.csv")
    header, *rows = [row for row in csv.reader(read_lines(member)) if row] or [[]] if member else [[]]
    if "smiles" not in header:
        return None, None
    at = header.index("smiles")
    if len(rows) != len(files) or min(map(len, rows)) <= at:
        raise InputError(f"it lacks one SMILES for each of the {len(files):,} graphs", path=str(member))
    names = tuple(header[:at]) if at == files.labels.shape[1] == len(set(header[:at])) else None
    return names, [row[at].strip() for row in rows]
