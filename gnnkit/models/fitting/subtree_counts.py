"""The features of the Weisfeiler-Lehman subtree kernel: how often each colour occurs in each graph.

A colour is a 64-bit hash of its subtree, so it is the same in a graph that is first met after training.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse
from torch import Tensor

from gnnkit.data.colours import HASHED, hash_rows, refinements, scramble
from gnnkit.data.records import Array
from gnnkit.data.schema import Field
from gnnkit.graph import Graph


def _labels(
    fields: Sequence[Field], values: Mapping[str, Tensor], rows: int, ignored: Container[str]
) -> Array:
    columns = (
        column
        for field in fields
        for at, column in enumerate(values[field.name].cpu().numpy().reshape(rows, field.width).T)
        if field.column_name(at) not in ignored
    )
    return hash_rows(columns, rows)


def colour_rounds(g: Graph, categories: Sequence[Field], rounds: int, ignored: Container[str] = ()) -> Array:
    """[rounds + 1, nodes] colours. Round 0 holds the node's and its graph's columns, less the `ignored`."""
    node, edge, graph = ([f for f in categories if f.level == level] for level in ("node", "edge", "graph"))
    of_graph = _labels(graph, g.graph, g.num_graphs, ignored)[g.graph_of_node.cpu().numpy()]
    start = _labels(node, g.node, g.num_nodes, ignored) + scramble(of_graph)
    tags = _labels(edge, g.edge, g.num_edges, ignored)
    src, in_ptr = g.src.cpu().numpy(), g.in_ptr.cpu().numpy()
    return np.stack(list(islice(refinements(HASHED, start, src, in_ptr, tags), rounds + 1))).view(np.int64)


@dataclass(frozen=True)
class Coloured:
    """The colours of some graphs' nodes in each round, and each graph's number of nodes."""

    colours: Array
    sizes: Array

    def _tally(self, rounds: int) -> tuple[Array, sparse.csr_array]:
        """The colours of rounds 0..`rounds`, ascending, and each graph's counts of them."""
        present, columns = np.unique(self.colours[: rounds + 1].ravel(), return_inverse=True)
        rows = np.tile(np.repeat(np.arange(len(self.sizes)), self.sizes), rounds + 1)
        return present, sparse.csr_array(
            (np.ones(len(rows)), (rows, columns)), (len(self.sizes), len(present))
        )

    def in_each_graph(self) -> Array:
        """Each colour, once for each graph that has it."""
        present, counts = self._tally(len(self.colours) - 1)
        return present[counts.indices]

    def counts(self, rounds: int, known: Array) -> sparse.csr_array:
        """[graphs, known] counts of the ascending `known` colours in rounds 0..`rounds`."""
        present, counts = self._tally(rounds)
        return counts @ _selection(present, known)

    def features(self, rounds: int, known: Array) -> sparse.csr_array:
        """The same, at length 1 before the unknown colours are left out, as in the normalised kernel."""
        present, counts = self._tally(rounds)
        lengths = np.sqrt(counts.power(2).sum(axis=1))
        features = sparse.diags_array(1 / np.maximum(lengths, 1)) @ counts @ _selection(present, known)
        # liblinear takes only 32-bit indices.
        return sparse.csr_array(
            (features.data, features.indices.astype(np.int32), features.indptr.astype(np.int32)),
            features.shape,
        )


def _selection(present: Array, known: Array) -> sparse.csr_array:
    _, here, there = np.intersect1d(present, known, assume_unique=True, return_indices=True)
    return sparse.csr_array((np.ones(len(here)), (here, there)), (len(present), len(known)))
