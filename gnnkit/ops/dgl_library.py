"""Our graphs as DGL's."""

from typing import Any

from gnnkit.core.dgl import import_dgl
from gnnkit.graph import Graph


def to_dgl(g: Graph) -> Any:
    """The structure alone, with the edges in our order. Use it as `g.derived(to_dgl)`."""
    converted = import_dgl().graph((g.src, g.dst), num_nodes=g.num_nodes)
    converted.set_batch_num_nodes(g.node_counts)
    converted.set_batch_num_edges(g.edge_counts)
    return converted
