"""GraphML, GML and GEXF files, read by networkx and laid out as tables of nodes, edges and graphs."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.data.schema import LEVELS, Level
from gnnkit.datasets.user.tables.assembly import TableFiles
from gnnkit.datasets.user.tables.headers import GRAPH_ID, KEYS, Start
from gnnkit.datasets.user.tables.table import Table
from gnnkit.datasets.user.targets import listed
from gnnkit.files.archives import Archive, Member
from gnnkit.files.grids import Cells
from gnnkit.files.sheets import Header, Row, heading_key
from gnnkit.files.text import read_lines

_FORMATS = {".graphml": "GraphML", ".graphmlz": "GraphML", ".gml": "GML", ".gexf": "GEXF"}
_OPENINGS = {"GraphML": rb"<graphml\b", "GEXF": rb"<gexf\b", "GML": rb"(?m)^\s*graph\s*\["}
_NAMES = object()  # among a graph's attributes, the names of its nodes
_NETWORKX_OWN = {"node_default", "edge_default", "mode", "networkx_key"}


def graph_files_in(archive: Archive) -> list[Member]:
    """A single file is known by its content too, whatever its name."""
    if len(archive.members) == 1:
        return archive.members if _format_of(archive.members[0]) else []
    return [each for each in archive.members if each.name.lower().endswith(tuple(_FORMATS))]


def _format_of(member: Member) -> str | None:
    with member.open() as stream:
        head = stream.read(8192).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    by_content = (name for name, opening in _OPENINGS.items() if re.search(opening, head))
    return next(by_content, _FORMATS.get(PurePosixPath(member.name).suffix.lower()))


def read_graph_files(archive: Archive) -> TableFiles:
    members = sorted(graph_files_in(archive), key=lambda each: each.path)
    if not members:
        raise archive.lacks("GraphML, GML or GEXF file")
    graphs: dict[str, tuple[Member, Any]] = {}
    faults = []
    for member in members:
        try:
            held = _graphs_in(member)
        except InputError as fault:
            faults.append(fault)
            continue
        name = str(member.path.with_name(member.name).with_suffix(""))
        if name in graphs:
            raise InputError(f"two files hold the graph {name!r}; keep one", path=str(archive))
        graphs |= {name + f"#{at + 1}" * (len(held) > 1): (member, each) for at, each in enumerate(held)}
    if not graphs:
        raise faults[0]
    collected = {level: _Collected(level, several=len(graphs) > 1) for level in LEVELS}
    for name, (member, graph) in graphs.items():
        _collect(collected, name, member, graph)
    whole = (
        members[0]
        if len(members) == 1
        else Member(PurePosixPath(archive.paths[0].name), str(archive), archive.limits, io.BytesIO)
    )
    if len(graphs) == 1 and not collected["graph"].names:
        del collected["graph"]
    remarks = [remark for each in collected.values() for remark in each.remarks()]
    if unread := [each.name for each in archive.members if each not in members]:
        remarks.append(f"Did not read {listed(unread)}.")
    undirected = {name for name, (_, graph) in graphs.items() if not graph.is_directed()}
    return TableFiles(
        {level: _Attributes(whole, each) for level, each in collected.items()},
        remarks=remarks,
        faults=faults,
        undirected=len(undirected) == len(graphs),
        undirected_graphs=undirected,
        members=members,
    )


def _graphs_in(member: Member) -> list[Any]:
    import networkx as nx
    from networkx.readwrite.gexf import GEXFReader
    from networkx.readwrite.graphml import GraphMLReader

    kind = _format_of(member)
    try:
        with warnings.catch_warnings(action="ignore"):  # of ports, and of attributes without a type
            if kind == "GML":
                # Many published files list an edge twice without saying that they may.
                text = re.sub(
                    r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", "".join(read_lines(member)), count=1
                )
                return [_by_label(nx.parse_gml(text, label=None))]
            content = member.read().lstrip()
            if kind == "GEXF":
                reader: Any = GEXFReader()
                graphs = [reader(io.BytesIO(content))]
            else:
                reader = GraphMLReader(force_multigraph=True)
                spaced = b'<graphml xmlns="' + reader.NS_GRAPHML.encode() + b'">'
                graphs = list(reader(string=content.replace(b"<graphml>", spaced)))
    except InputError:
        raise
    except Exception as error:  # networkx lets through whatever its parsers and conversions raise
        cause = f"{error} is unknown or missing" if isinstance(error, KeyError) else error
        raise InputError(f"it cannot be read as {kind}: {cause}", path=str(member)) from error
    _check_whole(reader.xml, graphs, member)
    return graphs


def _check_whole(document: Any, graphs: Sequence[Any], member: Member) -> None:
    """networkx makes up the nodes that only edges name, merges namesakes, and drops nested graphs."""
    declared = [each.get("id") for each in document.iterfind(".//{*}node")]
    read = [str(node) for graph in graphs for node in graph]
    edges = sum(1 for _ in document.iterfind(".//{*}edge"))
    if not read:
        cause = "it holds no graph with nodes"
    elif invented := set(read).difference(declared):
        cause = f"an edge names the node {min(invented)!r}, which is not declared"
    elif len(declared) != len(read):
        cause = (
            f"only {len(read):,} of its {len(declared):,} nodes can be read: some share an id or are nested"
        )
    elif edges > sum(graph.number_of_edges() for graph in graphs):
        cause = "some of its edges share an id, or are in a nested graph"
    else:
        return
    raise InputError(cause, path=str(member))


def _by_label(graph: Any) -> Any:
    """GML numbers its nodes, and keeps their names in `label`. Labels that repeat are an attribute."""
    labels = [label for _, label in graph.nodes(data="label") if isinstance(label, str)]
    if len(set(labels)) == len(graph):
        graph.graph[_NAMES] = {node: values.pop("label") for node, values in graph.nodes(data=True)}
    return graph


def _collect(collected: Mapping[Level, "_Collected"], name: str, member: Member, graph: Any) -> None:
    names = graph.graph.pop(_NAMES, {})
    defaults = {level: graph.graph.get(f"{level}_default") or {} for level in ("node", "edge")}
    collected["graph"].add(
        member, name, [], {key: value for key, value in graph.graph.items() if value != ""}
    )
    # GEXF labels each node, if only with its id.
    labelled = any(label != node for node, label in graph.nodes(data="label"))
    for node, values in graph.nodes(data=True):
        own = {key: value for key, value in values.items() if labelled or key != "label"}
        collected["node"].add(member, name, [names.get(node, node)], defaults["node"] | own)
    for src, dst, values in graph.edges(data=True):
        own = {key: value for key, value in values.items() if key != "id"}
        collected["edge"].add(
            member, name, [names.get(src, src), names.get(dst, dst)], defaults["edge"] | own
        )


class _Collected:
    """The rows of one level, from every graph."""

    def __init__(self, level: Level, *, several: bool) -> None:
        self.level, self.by_graph = level, several or level == "graph"
        self.keys = [GRAPH_ID] * self.by_graph + [key for key in KEYS[level] if key != GRAPH_ID]
        self.rows: list[tuple[Member, list[str], dict[str, str]]] = []
        self.names: set[str] = set()
        self.nested: set[str] = set()

    def add(self, member: Member, graph: str, ids: Iterable[object], values: Mapping[str, Any]) -> None:
        texts = {}
        for name, value in values.items():
            if name in _NETWORKX_OWN and (self.level == "graph" or name == "networkx_key"):
                continue
            parts = value if isinstance(value, (list, tuple)) else [value]
            if any(isinstance(part, (dict, list, tuple)) for part in parts):
                self.nested.add(str(name))
            else:
                texts[str(name)] = "" if value is None else str(value)
        self.names.update(texts)
        self.rows.append((member, [graph] * self.by_graph + list(map(str, ids)), texts))

    def remarks(self) -> list[str]:
        nested = sorted(self.nested)
        return (
            [f"Left out the {self.level}s' {listed(nested)}: nested, or changing over time."]
            if nested
            else []
        )


class _Attributes(Table):
    """Columns are in name order, since the formats keep none. A place is a node or an edge, not a line."""

    def __init__(self, member: Member, collected: _Collected) -> None:
        names, count = sorted(collected.names - collected.nested, key=str.lower), len(collected.keys)
        reserved = set(map(heading_key, collected.keys))
        headings = [f"{name} attribute" if heading_key(name) in reserved else name for name in names]
        self._cells = [[*ids, *(texts.get(name, "") for name in names)] for _, ids, texts in collected.rows]
        self._members = [each for each, _, _ in collected.rows]
        header = Header(Cells([]), 0, 0, [*collected.keys, *headings])
        keys = tuple(range(count - len(KEYS[collected.level]), count))
        super().__init__(member, collected.level, Start(header, keys, 0 if collected.by_graph else None))

    @property
    def label(self) -> str:
        return f"the {self.level}s"

    def rows(self, *, keep_gaps: bool = False) -> Iterator[Row]:
        return (self._extended(Row(line, cells)) for line, cells in enumerate(self._cells, 1))

    def error(self, cause: str, line: int | None = None, position: int | None = None) -> InputError:
        place = [] if position is None else [f"attribute {self.headings[position]!r}"]
        if line:
            place.insert(
                0, f"{self.level} {' to '.join(repr(self._cells[line - 1][at]) for at in self.keys)}"
            )
        path = self._members[line - 1] if line else self.member
        return InputError(f"{', '.join(place)}: {cause}" if place else cause, path=str(path))
