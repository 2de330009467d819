"""The frozen PATTERN, CLUSTER, MNIST and CIFAR10 files: as their makers published them, or as PyG does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gnnkit.core.names import choose
from gnnkit.data.records import PARTS, Array, GraphRecord, Part, Split
from gnnkit.data.schema import Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.images import cifar10, mnist
from gnnkit.datasets.images.image_graphs import benchmark_split, superpixel_graph, superpixel_schema
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.synthetic.blocks import block_graph, block_schema
from gnnkit.datasets.upstream_pickles import categories, expecting_layout, square
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.pickles import load_pickle

VERSION = 1
OPTIONS = {"n", "source"}
Settings = Limits

_REBUILT_EDGES = (
    "These files hold no edges, so each node was given its 8 best. "
    "The published graphs have 8 of the best 9; PyG's archive holds those."
)


@dataclass(frozen=True)
class Blocks:
    features: int
    classes: int

    @property
    def schema(self) -> Schema:
        return block_schema(self.features, self.classes)

    def from_makers(self, item: Any) -> GraphRecord:
        x, y = self._checked(item["node_feat"], item["node_label"])
        return block_graph(square(item["W"], len(x)).T != 0, x, y)

    def from_pyg(self, item: Any) -> GraphRecord:
        one_hot = np.asarray(item["x"])
        if one_hot.shape[1:] != (self.features,) or (np.count_nonzero(one_hot, axis=1) != 1).any():
            raise ValueError(f"x is not one-hot in {self.features} columns")
        x, y = self._checked(one_hot.argmax(axis=1), item["y"])
        return GraphRecord(len(x), *_edges(item, len(x)), {"x": x, "y": y})

    def _checked(self, x: Any, y: Any) -> tuple[Array, Array]:
        return categories(x, self.features, "feature"), categories(y, self.classes, "label").reshape(len(x))


@dataclass(frozen=True)
class Superpixels:
    channels: int
    classes: Sequence[str]
    side: int
    stem: str

    @property
    def schema(self) -> Schema:
        return superpixel_schema(self.channels, self.classes)

    def from_makers(self, item: Any) -> GraphRecord:
        label, (colours, centres, *_) = item
        colours, centres = np.reshape(colours, (len(centres), self.channels)), np.reshape(centres, (-1, 2))
        return superpixel_graph(colours, centres.astype(np.float64) / self.side, self._label(label))

    def from_pyg(self, item: Any) -> GraphRecord:
        x = np.hstack([item["x"], item["pos"]]).reshape(len(item["x"]), self.channels + 2)
        src, dst = _edges(item, len(x))
        edge = {"x": np.reshape(item["edge_attr"], (len(src), 1))}
        return GraphRecord(len(x), src, dst, {"x": x}, edge, {"y": np.array(self._label(item["y"]))})

    def _label(self, label: Any) -> int:
        return int(categories(label, len(self.classes), "label").item())


def _edges(item: Any, size: int) -> tuple[Array, Array]:
    src, dst = categories(item["edge_index"], size, "node")
    return src, dst


_KINDS: dict[str, Blocks | Superpixels] = {
    "PATTERN": Blocks(3, 2),
    "CLUSTER": Blocks(7, 6),
    "MNIST": Superpixels(1, mnist.CLASSES, 28, "mnist_75sp"),
    "CIFAR10": Superpixels(3, cifar10.CLASSES, 32, "cifar10_150sp"),
}

Items = Iterator[tuple[Part, Member, Sequence[Any]]]


class Frozen(StreamedPlan):
    def __init__(
        self, wanted: Counts, schema: Schema, items: Items, convert: Callable[[Any], GraphRecord]
    ) -> None:
        self.wanted, self.schema, self.items, self.convert = wanted, schema, items, convert
        self.total = wanted.total
        self.parts: list[Part] = []

    def graphs(self) -> Iterator[GraphRecord]:
        for part, member, items in self.items:
            with expecting_layout(member, f"the {part} part"):
                kept = list(items[: self.wanted[part]])
            for number, item in enumerate(kept):
                with expecting_layout(member, f"{part} graph {number}"):
                    record = self.convert(item)
                self.parts.append(part)
                yield record

    def splits(self) -> Sequence[Split]:
        train, val, test = (np.flatnonzero(np.array(self.parts) == part) for part in PARTS)
        return [Split(train, val, test)]


def _pyg_items(member: Member) -> Items:
    with expecting_layout(member, "the file"):
        parts = list(zip(PARTS, load_pickle(member), strict=True))
    for part, items in parts:
        yield part, member, items


def _block_items(archive: Archive, name: str) -> Items:
    members = {part: archive.require(f"SBM_{name}_{part}.pkl") for part in PARTS}
    for part, member in members.items():
        yield part, member, load_pickle(member)


def _superpixel_items(request: Request[Limits], archive: Archive, stem: str) -> Items:
    members = [archive.require(f"{stem}_{part}.pkl") for part in ("train", "test")]
    pools = []
    for member in members:
        with expecting_layout(member, "the file"):
            pools.append(list(zip(*load_pickle(member), strict=True)))
    split, _ = benchmark_split(request, *map(len, pools))
    items = [*pools[0], *pools[1]]
    for part in PARTS:
        yield part, members[part == "test"], [items[number] for number in split[part]]


def plan(request: Request[Limits]) -> Frozen:
    name = choose(request.entry.variant, _KINDS, "variant")
    kind, archive, wanted = _KINDS[name], request.files(), request.counts()
    if member := archive.find(f"{name}_v2.pt"):
        return Frozen(wanted, kind.schema, _pyg_items(member), kind.from_pyg)
    if isinstance(kind, Blocks):
        return Frozen(wanted, kind.schema, _block_items(archive, name), kind.from_makers)
    frozen = Frozen(wanted, kind.schema, _superpixel_items(request, archive, kind.stem), kind.from_makers)
    frozen.standard, frozen.own_remarks = False, Remarks(notes=[_REBUILT_EDGES])
    return frozen
