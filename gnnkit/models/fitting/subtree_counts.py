"""The features of the Weisfeiler-Lehman subtree kernel: how often each colour occurs in each graph.

A colour is a 64-bit hash of its subtree, so it is the same in a graph that is first met after training.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse
from torch import Tensor

from gnnkit.data.colours import HASHED, hash_rows, refinements, scramble
from gnnkit.data.records import Array
from gnnkit.data.schema import Field
from gnnkit.graph import Graph


def _labels(fields: Sequence[Field], values: Mapping[str, Tensor], rows: int) -> Array:
    return hash_rows((c for f in fields for c in values[f.name].cpu().numpy().reshape(rows, f.width).T), rows)


def colour_rounds(g: Graph, categories: Sequence[Field], rounds: int) -> Array:
    """[rounds + 1, nodes] colours. Round 0 holds the node's and its graph's categories."""
    node, edge, graph = ([f for f in categories if f.level == level] for level in ("node", "edge", "graph"))
    of_graph = _labels(graph, g.graph, g.num_graphs)[g.graph_of_node.cpu().numpy()]
    start = _labels(node, g.node, g.num_nodes) + scramble(of_graph)
    tags, src, in_ptr = _labels(edge, g.edge, g.num_edges), g.src.cpu().numpy(), g.in_ptr.cpu().numpy()
    return np.stack(list(islice(refinements(HASHED, start, src, in_ptr, tags), rounds + 1))).view(np.int64)


@dataclass(frozen=True)
class Coloured:
    """The colours of some graphs' nodes in each round, and each graph's number of nodes."""

    colours: Array
    sizes: Array

    def features(self, rounds: int, known: Array) -> sparse.csr_array:
        """[graphs, known] counts of the ascending `known` colours in rounds 0..`rounds`.

        A graph's counts have length 1 before the unknown colours are left out, as in the normalised kernel.
        """
        present, columns = np.unique(self.colours[: rounds + 1].ravel(), return_inverse=True)
        rows = np.tile(np.repeat(np.arange(len(self.sizes)), self.sizes), rounds + 1)
        counts = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(self.sizes), len(present)))
        lengths = np.sqrt(counts.power(2).sum(axis=1))
        _, here, there = np.intersect1d(present, known, assume_unique=True, return_indices=True)
        to_known = sparse.csr_array((np.ones(len(here)), (here, there)), (len(present), len(known)))
        features = sparse.diags_array(1 / np.maximum(lengths, 1)) @ counts @ to_known
        # liblinear takes only 32-bit indices.
        return sparse.csr_array(
            (features.data, features.indices.astype(np.int32), features.indptr.astype(np.int32)),
            features.shape,
        )
