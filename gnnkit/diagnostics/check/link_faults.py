"""The symmetries that `check` asks of a model that scores pairs of nodes."""

from dataclasses import replace

import torch

from gnnkit.core.seeds import stream
from gnnkit.diagnostics.check.faults import Finding
from gnnkit.diagnostics.check.subject import TOLERANCE, Seen, Subject
from gnnkit.graph import Graph


def ignores_node_order(subject: Subject) -> Finding:
    """The lower node of a pair comes first, so renumbering also swaps some pairs' ends."""
    g = subject.examples.graph
    order = torch.from_numpy(stream(0, "order").permutation(g.num_nodes))
    new, node = order.argsort(), {name: values[order] for name, values in g.node.items()}
    renumbered = Graph.from_edges(new[g.src], new[g.dst], g.num_nodes, node=node, edge=g.edge, graph=g.graph)
    pairs = new[g.pairs].sort(dim=1).values
    gap = _scores(subject, g).gap(_scores(subject, replace(renumbered, backend=g.backend, pairs=pairs)))
    if gap <= TOLERANCE:
        return True, f"renumbering the nodes moves the scores by {gap:.0e}"
    return False, (
        f"renumbering the nodes moves the scores by {gap:.2g} of their size; "
        "a pair must score the same whichever of its ends comes first"
    )


def keeps_pairs_apart(subject: Subject) -> Finding:
    g = subject.examples.graph
    assert g.pairs is not None
    alone = torch.cat([_scores(subject, replace(g, pairs=pair)).output for pair in g.pairs.split(1)])
    gap = Seen(alone, []).gap(_scores(subject, g))
    if gap <= TOLERANCE:
        return True, f"the other pairs of a batch move a score by {gap:.0e}"
    return False, (
        f"the other pairs of a batch move a score by {gap:.2g} of its size; "
        "their order and their ends give away which of them are links"
    )


def _scores(subject: Subject, g: Graph) -> Seen:
    return Seen(subject.see(replace(subject.examples, graph=g)).output, [])
