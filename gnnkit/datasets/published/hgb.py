"""The Heterogeneous Graph Benchmark's files for node classification (Lv et al. 2021)."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.records import Array, GraphRecord, Split
from gnnkit.data.schema import MISSING_CLASS, Field, Schema
from gnnkit.data.typed import TYPE, spread, type_field
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.text import read_lines

VERSION = 1
OPTIONS = {"source", "seed"}
Settings = Limits

_VALIDATION_SHARE = 0.2
_NAME = Field("name", "node", "extra", "str")

T = TypeVar("T")


class _LinkType(msgspec.Struct):
    start: int
    end: int
    meaning: str


class _Nodes(msgspec.Struct):
    types: dict[int, str] = msgspec.field(name="node type")


class _Links(msgspec.Struct):
    types: dict[int, _LinkType] = msgspec.field(name="link type")


class _Labels(msgspec.Struct):
    classes: dict[int, dict[int, str]] = msgspec.field(name="node type")


class _Info(msgspec.Struct):
    nodes: _Nodes = msgspec.field(name="node.dat")
    links: _Links = msgspec.field(name="link.dat")
    labels: _Labels = msgspec.field(name="label.dat")


def _read_info(member: Member) -> _Info:
    try:
        info = msgspec.json.decode("".join(read_lines(member)), type=_Info, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"it is not in the layout of HGB's DBLP: {error}", path=str(member)) from error
    numbered: list[Collection[int]] = [info.nodes.types, info.links.types, *info.labels.classes.values()]
    if len(info.labels.classes) != 1 or any(list(each) != list(range(len(each))) for each in numbered):
        cause = "it must number types and classes from 0, and give classes to one type of node"
        raise InputError(cause, path=str(member))
    return info


def _rows(member: Member, widths: tuple[int, ...], read: Callable[[list[str]], T]) -> list[T]:
    """`read` raises ValueError with the cause."""
    rows = []
    for number, line in enumerate(read_lines(member), 1):
        cells = line.rstrip().split("\t")
        try:
            if line.strip() and len(cells) not in widths:
                raise ValueError(f"it has {len(cells)} tab-separated cells, not {widths[0]}")
            rows += [read(cells)] if line.strip() else []
        except ValueError as error:
            raise InputError(str(error), path=str(member), line=number) from error
    if not rows:
        raise InputError("it is empty", path=str(member))
    return rows


def _one_of(text: str, count: int, what: str) -> int:
    if not (text.isdecimal() and int(text) < count):
        raise ValueError(f"the {what} {text[:40]!r} is not one of 0 to {count - 1}")
    return int(text)


def _numbers(text: str) -> Array:
    """Words' counts fit a quarter of the memory."""
    try:
        with warnings.catch_warnings(action="error"):  # older NumPy only warns of what is no number
            values = np.fromstring(text, np.float32, sep=",")
            small = values.astype(np.uint8) if ((values >= 0) & (values < 256)).all() else values
    except (ValueError, DeprecationWarning) as error:
        raise ValueError("its features are not numbers with commas between them") from error
    return small if np.array_equal(small, values) else values


class TypedGraph(StreamedPlan):
    def __init__(self, archive: Archive, seed: int) -> None:
        names = ("info.dat", "node.dat", "link.dat", "label.dat", "label.dat.test")
        info, nodes, links, known, tested = map(archive.require, names)
        self.info = _read_info(info)
        node_types = list(self.info.nodes.types.values())
        edge_types = [each.meaning for each in self.info.links.types.values()]
        ((self.labelled, classes),) = self.info.labels.classes.items()
        target = Field(
            "y", "node", "target", "int64", vocabulary=(tuple(classes.values()),), of_type=self.labelled
        )

        columns = self._read_nodes(nodes)
        src, dst, kinds = np.array(_rows(links, (4,), self._link)).T
        columns[target] = self.y = np.full(len(self.types), MISSING_CLASS)
        train, test = (np.array(_rows(each, (4,), self._label)) for each in (known, tested))
        val, train = np.split(stream(seed, "split").permutation(train), [int(_VALIDATION_SHARE * len(train))])

        fields = (type_field("node", node_types), *columns, type_field("edge", edge_types))
        self.schema = Schema(fields, metric="accuracy")
        node = {TYPE: self.types} | {field.name: values for field, values in columns.items()}
        self.record = GraphRecord(len(self.types), src, dst, node, {TYPE: kinds})
        self.own_splits = [Split(np.sort(train), np.sort(val), np.sort(test), "node")]
        held_out = f"Drew {len(val):,} of the training nodes for validation, with seed {seed}."
        self.own_remarks = Remarks(changes=[held_out])

    def graphs(self) -> Iterator[GraphRecord]:
        yield self.record

    def _read_nodes(self, member: Member) -> dict[Field, Array]:
        names, features = list[str](), defaultdict[int, list[Array]](list)

        def read(cells: list[str]) -> int:
            if cells[0] != str(len(names)):
                raise ValueError(f"the id is {cells[0][:40]!r}, where {len(names)} is next")
            kind = _one_of(cells[2], len(self.info.nodes.types), "node type")
            names.append(cells[1])
            features[kind].append(row := _numbers("".join(cells[3:])))
            if len(row) != (width := len(features[kind][0])):
                raise ValueError(f"it has {len(row)} features, and the first node of its type has {width}")
            return kind

        self.types = np.array(_rows(member, (4, 3), read))
        member.limits.check_nodes(len(names), member)
        columns = {}
        for kind, rows in sorted(features.items()):
            if (x := np.stack(rows)).size:
                name = f"{self.info.nodes.types[kind]}.x"
                field = Field(name, "node", "input", x.dtype.name, x.shape[1:], of_type=kind)
                columns[field] = spread(field, x, self.types == kind)
        return columns | {_NAME: np.array(names, object)}

    def _node(self, text: str, kind: int) -> int:
        node, names = _one_of(text, len(self.types), "node"), self.info.nodes.types
        if self.types[node] != kind:
            raise ValueError(
                f"node {node} is of the type {names[self.types[node]]!r}, not {names.get(kind)!r}"
            )
        return node

    def _link(self, cells: list[str]) -> tuple[int, int, int]:
        kind = _one_of(cells[2], len(self.info.links.types), "link type")
        ends = self.info.links.types[kind]
        return self._node(cells[0], ends.start), self._node(cells[1], ends.end), kind

    def _label(self, cells: list[str]) -> int:
        node = self._node(cells[0], self.labelled)
        if self.y[node] != MISSING_CLASS:
            raise ValueError(f"node {node} has a label already")
        self.y[node] = _one_of(cells[3], len(self.info.labels.classes[self.labelled]), "class")
        return node


def plan(request: Request[Limits]) -> TypedGraph:
    return TypedGraph(request.files(), request.seed)
