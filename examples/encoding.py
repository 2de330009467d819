"""An encoding: numbers for each node, computed once from the graph and added to the model's inputs.

gnnkit train --model gin --dataset zinc --params 100k --set data.features=walk:16,examples/encoding.py:heat:8
"""

import numpy as np
from numpy.typing import NDArray

from gnnkit import GraphRecord


def heat(g: GraphRecord, times: int) -> NDArray[np.float64]:
    """The heat that a node keeps at the times 1, ..., `times`: the diagonal of exp(-tL)."""
    adjacency = np.zeros((g.num_nodes, g.num_nodes))
    adjacency[g.src, g.dst] = adjacency[g.dst, g.src] = 1
    rates, modes = np.linalg.eigh(np.diag(adjacency.sum(1)) - adjacency)
    return modes**2 @ np.exp(-np.outer(rates, np.arange(1, times + 1)))
