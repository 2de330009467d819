"""Undirected graphs in McKay's graph6 format, one a line. They have no features and no targets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import Example, Import, Reader
from gnnkit.files.archives import Archive, Limits, Member
from gnnkit.files.text import only_file, read_lines

VERSION = 1
OPTIONS = common.OPTIONS - {"target"}
Settings = Limits

ENDINGS = (".g6", ".graph6")

_HEADER = ">>graph6<<"
_RELATIVES = {
    ":": "sparse6",
    ";": "sparse6",
    "&": "digraph6",
    ">>sparse6": "sparse6",
    ">>digraph6": "digraph6",
}


class Graph6(Reader):
    schema = Schema(())

    def __init__(self, member: Member) -> None:
        self.member = member

    def examples(self) -> Iterator[Example]:
        for number, line in enumerate(read_lines(self.member), 1):
            if text := line.strip().removeprefix(_HEADER):
                try:
                    yield Example(self.decode(text, number))
                except InputError as fault:
                    yield Example(None, [fault])

    def decode(self, text: str, line: int | None = None) -> GraphRecord:
        from networkx import NetworkXError
        from networkx.readwrite.graph6 import data_to_n, from_graph6_bytes

        def error(cause: str, column: int | None = None) -> InputError:
            return InputError(cause, path=str(self.member), line=line, column=column)

        for start, name in _RELATIVES.items():
            if text.startswith(start):
                raise error(f"this is {name}, not graph6")
        if min(text) < "?" or max(text) > "~":
            column, character = next(each for each in enumerate(text, 1) if not "?" <= each[1] <= "~")
            raise error(f"{character!r} is not a graph6 character", column)
        try:
            nodes, _ = data_to_n([ord(each) - ord("?") for each in text[:8]])
            self.member.limits.check_nodes(nodes, self.member, line)
            edges = np.array(from_graph6_bytes(text.encode()).edges, np.int64).reshape(-1, 2)
        except IndexError as fault:
            raise error("the line ends within the number of nodes") from fault
        except NetworkXError as fault:
            raise error(f"the line is too long or too short for {nodes} nodes ({fault})") from fault
        if not nodes:
            raise error("the graph has no nodes")
        return GraphRecord(nodes, edges.T.ravel(), edges.T[::-1].ravel())


def read_graph6(path: PathLike) -> Iterator[GraphRecord]:
    """Each graph, with both directions of every edge, unsorted. A bad line is an `InputError`."""
    with Archive([Path(path)], Limits()) as archive:
        for example in Graph6(only_file(archive, *ENDINGS)).examples():
            if example.record is None:
                raise example.faults[0]
            yield example.record


def plan(request: Request[Limits]) -> Import:
    return Import(request, Graph6(only_file(request.files(), *ENDINGS)))
