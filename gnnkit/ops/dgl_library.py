"""DGL, imported only on use, and our graphs as its own."""

import os
from types import ModuleType
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph


def import_dgl() -> ModuleType:
    # Without this, DGL's first import prints a notice and writes a file into the home folder.
    os.environ["DGLBACKEND"] = "pytorch"
    try:
        import dgl
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"this needs DGL, which does not import here ({error}). "
            "DGL 1.1.3 works on the CPU with Python 3.11: pip install dgl==1.1.3"
        ) from error
    return dgl


def to_dgl(g: Graph) -> Any:
    """The structure alone, with the edges in our order. Use it as `g.derived(to_dgl)`."""
    converted = import_dgl().graph((g.src, g.dst), num_nodes=g.num_nodes)
    converted.set_batch_num_nodes(g.node_counts)
    converted.set_batch_num_edges(g.edge_counts)
    return converted
