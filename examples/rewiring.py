"""A rewiring: the edges that the model sees in place of the stored ones.

gnnkit train --model gatedgcn-e --dataset zinc --params 100k --set data.transform=examples/rewiring.py:two_hop
"""

import numpy as np
from numpy.typing import NDArray

from gnnkit import GraphRecord


def two_hop(g: GraphRecord) -> tuple[NDArray[np.intp], ...]:
    """An edge to every other node that is one or two steps away."""
    adjacency = np.zeros((g.num_nodes, g.num_nodes), bool)
    adjacency[g.src, g.dst] = True
    reached = adjacency | adjacency @ adjacency
    np.fill_diagonal(reached, False)
    return reached.nonzero()
