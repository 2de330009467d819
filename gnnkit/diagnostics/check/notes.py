"""What `check` tells of a model without judging it."""

from dataclasses import replace
from itertools import pairwise, product

from gnnkit.core.seeds import stream
from gnnkit.data.records import GraphRecord
from gnnkit.datasets.synthetic.probe import EDGE_TYPES, connected, example, renumbered, undirected
from gnnkit.diagnostics.check.subject import TOLERANCE, Subject


def _walks(*walks: str) -> GraphRecord:
    """The graph that these walks trace, with a digit for each node."""
    pairs = [(int(one), int(other)) for walk in walks for one, other in pairwise(walk)]
    return undirected(1 + max(map(max, pairs)), pairs)


_PRISM = _walks("0120", "3453", "03", "14", "25")

# The graphs of a pair have equally many nodes, all of one type.
APART_FOR_WL = {
    "a path from a star": (_walks("0123"), _walks("102", "03")),
    "a ring from a prism": (_walks("0123450"), _PRISM),
    "two trees of equal degrees": (_walks("01234", "25"), _walks("01234", "15")),
}
ALIKE_FOR_WL = {
    "a hexagon from two triangles": (_walks("0123450"), _walks("0120", "3453")),
    "K3,3 from a prism": (undirected(6, list(product(range(3), range(3, 6)))), _PRISM),
    "decalin from bicyclopentyl": (_walks("0123450", "067895"), _walks("012340", "567895", "05")),
}


def reads_edges(subject: Subject) -> bool:
    graph = example(0)
    rewired = replace(connected(graph.num_nodes, stream(0, "rewired")), node=graph.node)
    return subject.see([graph]).gap(subject.see([rewired])) > TOLERANCE


def reads_edge_features(subject: Subject) -> bool:
    graph = example(0)
    retyped = replace(graph, edge={"x": (graph.edge["x"] + 1) % EDGE_TYPES})
    return subject.see([graph]).gap(subject.see([retyped])) > TOLERANCE


def against_wl(subject: Subject) -> str:
    def tells(pair: tuple[GraphRecord, GraphRecord]) -> bool:
        one, other = (subject.see([graph]).without_order() for graph in pair)
        return one.gap(other) > TOLERANCE

    def is_steady(graph: GraphRecord) -> bool:
        """Ties that are broken by node number would pass for power."""
        orders = (stream(0, "ties", index).permutation(graph.num_nodes) for index in range(4))
        return not any(tells((graph, renumbered(graph, order))) for order in orders)

    missed = [name for name, pair in APART_FOR_WL.items() if not tells(pair)]
    beyond = [name for name, pair in ALIKE_FOR_WL.items() if tells(pair) and all(map(is_steady, pair))]
    verdicts = []
    if missed:
        verdicts.append(f"below 1-WL: it cannot tell {', '.join(missed)}")
    if beyond:
        verdicts.append(f"beyond 1-WL: it tells {', '.join(beyond)}")
    level = f"level with 1-WL on {len(APART_FOR_WL) + len(ALIKE_FOR_WL)} pairs of graphs"
    return "; ".join(verdicts) or level
