"""BREC (Wang and Zhang 2024): pairs of graphs that 1-WL cannot tell apart. Pair k is graphs 2k, 2k + 1."""

import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.source import Request, StreamedPlan
from gnnkit.datasets.upstream_pickles import expecting_layout
from gnnkit.datasets.user.graph6 import Graph6
from gnnkit.files.archives import Limits, Member

VERSION = 1
OPTIONS = {"source"}
Settings = Limits

_URL = "https://github.com/GraphPKU/BREC/raw/HEAD/customize/Data/raw/{name}"
# By file, in the official order.
_FAMILIES = {
    "basic.npy": "basic",
    "regular.npy": "regular",
    "str.npy": "strongly-regular",
    "extension.npy": "extension",
    "cfi.npy": "cfi",
    "4vtx.npy": "4-vertex-condition",
    "dr.npy": "distance-regular",
}
FAMILY = Field("pair-family", "graph", "extra", "int64", vocabulary=(tuple(_FAMILIES.values()),))


def _graphs_in(member: Member) -> Iterator[GraphRecord]:
    with expecting_layout(member, "the file"):
        texts = np.lib.format.read_array(io.BytesIO(member.read()), allow_pickle=False).ravel()
        if texts.dtype.kind not in "SU" or not len(texts) or len(texts) % 2:
            raise ValueError(f"it holds {len(texts)} values of {texts.dtype}, not pairs of graph6 strings")
        lines = texts.astype(str).tolist()
    for number, line in enumerate(lines):
        try:
            yield Graph6(member).decode(line.strip() or "?")
        except InputError as error:
            raise InputError(f"graph {number}: {error.cause}", path=str(member)) from error


class Pairs(StreamedPlan):
    schema = Schema((FAMILY,))

    def __init__(self, members: list[Member]) -> None:
        self.members = members

    def graphs(self) -> Iterator[GraphRecord]:
        count, nothing = 0, np.empty(0, np.int64)
        for family, member in enumerate(self.members):
            for record in _graphs_in(member):
                count += 1
                yield replace(record, graph={FAMILY.name: np.array(family)})
        self.own_splits = [Split(nothing, nothing, np.arange(count))]


def plan(request: Request[Limits]) -> Pairs:
    archive = request.files(request.entry.urls or [_URL.format(name=name) for name in _FAMILIES])
    return Pairs([archive.require(name) for name in _FAMILIES])
