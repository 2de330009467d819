"""Cora, CiteSeer and PubMed, with the public split of Yang et al. (2016)."""

from collections.abc import Iterator

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.numbers import read_table
from gnnkit.data.records import Array, GraphRecord, Split
from gnnkit.data.schema import MISSING_CLASS, Field, Schema, numbered
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.upstream_pickles import categories, expecting_layout
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.pickles import load_pickle

VERSION = 1
OPTIONS = {"source"}
Settings = Limits

_URL = "https://github.com/kimiyoung/planetoid/raw/master/data/ind.{name}.{part}"
_FILES = ("allx", "tx", "y", "ally", "ty", "graph", "test.index")
_VALIDATION_NODES = 500


def _features(member: Member) -> Array:
    matrix = load_pickle(member)
    with expecting_layout(member, "the feature matrix"):
        member.limits.check_unpacked(4 * matrix.shape[0] * matrix.shape[1], member)
        return matrix.dense()


class Citations(StreamedPlan):
    def __init__(self, archive: Archive, name: str) -> None:
        members = {part: archive.require(f"ind.{name}.{part}") for part in _FILES}
        known_x, test_x = _features(members["allx"]), _features(members["tx"])
        train_y, known_y, test_y = (load_pickle(members[part]) for part in ("y", "ally", "ty"))
        index = read_table(members["test.index"], whole=True, width=1)
        test = index.values[:, 0]
        if len(test) != len(test_x):
            raise InputError(f"it has {len(test)} lines for {len(test_x)} test nodes", path=str(index.member))
        for row in np.flatnonzero(test < len(known_x))[:1]:
            raise index.error(row, f"node {test[row]} is no test node: those start at {len(known_x)}")
        size = int(test.max(initial=len(known_x) - 1)) + 1
        archive.limits.check_nodes(size, index.member)
        archive.limits.check_unpacked(4 * size * known_x.shape[1], index.member)

        with expecting_layout(archive, name):
            # CiteSeer's test range has gaps. Those nodes keep their edges, and get no features or label.
            x, y = np.zeros((size, known_x.shape[1]), np.float32), np.full(size, MISSING_CLASS)
            for nodes, features, one_hot in (
                (np.arange(len(known_x)), known_x, known_y),
                (test, test_x, test_y),
            ):
                x[nodes] = features
                y[nodes] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), MISSING_CLASS)
            val = np.arange(len(train_y), min(len(train_y) + _VALIDATION_NODES, len(known_x)))
            self.own_splits = [Split(np.arange(len(train_y)), val, np.sort(test), "node")]
        self.changes: list[str] = []
        self.record = GraphRecord(size, *self._edges(members["graph"], size), {"x": x, "y": y})
        if unlabelled := np.count_nonzero(y == MISSING_CLASS):
            self.changes.append(f"Kept {unlabelled} nodes that have no label.")
        self.own_remarks = Remarks(changes=self.changes)
        self.schema = Schema(
            (
                Field("x", "node", "input", "float32", x.shape[1:]),
                Field("y", "node", "target", "int64", vocabulary=numbered(known_y.shape[1])),
            ),
            metric="accuracy",
        )

    def _edges(self, member: Member, size: int) -> tuple[Array, Array]:
        neighbours = load_pickle(member)
        with expecting_layout(member, "the graph"):
            pairs = [(node, other) for node, others in neighbours.items() for other in others]
            listed = categories(pairs, size, "node").reshape(-1, 2)
        distinct = np.unique(listed, axis=0)
        simple = distinct[distinct[:, 0] != distinct[:, 1]]
        both_ways = np.unique(np.concatenate([simple, simple[:, ::-1]]), axis=0)
        counts = {
            "Dropped {} repeats of an edge.": len(listed) - len(distinct),
            "Dropped {} self loops.": len(distinct) - len(simple),
            "Added the reverse of {} one-way edges.": len(both_ways) - len(simple),
        }
        self.changes += [sentence.format(count) for sentence, count in counts.items() if count]
        return both_ways[:, 0], both_ways[:, 1]

    def graphs(self) -> Iterator[GraphRecord]:
        yield self.record


def plan(request: Request[Limits]) -> Citations:
    name = request.entry.variant or request.entry.name
    urls = request.entry.urls or [_URL.format(name=name, part=part) for part in _FILES]
    return Citations(request.files(urls), name)
