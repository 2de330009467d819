"""Samplers that draw other edges for each layer, from the output layer down."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array, get_index_dtype
from torch import Tensor

from gnnkit import ops
from gnnkit.batching.batch import Batch
from gnnkit.batching.samplers.sampler import LargeGraph, Sampler, places_in
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Settings
from gnnkit.data.columns import offsets_of
from gnnkit.data.records import Array
from gnnkit.graph import Graph


def normalised_adjacency(graph: LargeGraph, self_loops: bool) -> csr_array:
    """GCN's P: row v holds 1 / sqrt(outdeg_u deg_v) for each edge u -> v."""
    count, ones = graph.num_nodes, np.ones(len(graph.src), np.float32)
    index = get_index_dtype(maxval=len(graph.src) + count)
    matrix = csr_array((ones, graph.src.astype(index), graph.in_ptr.astype(index)), shape=(count, count))
    if self_loops:
        matrix = matrix + eye_array(count, dtype=np.float32, format="csr")
    out_scale, in_scale = (np.maximum(matrix.sum(axis), 1) ** -0.5 for axis in (0, 1))
    matrix.data *= out_scale[matrix.indices] * in_scale.repeat(np.diff(matrix.indptr))
    return matrix


@dataclass(frozen=True)
class Hop:
    """The rows of P for the `nodes` that a layer must serve. Depth 0 is the output layer."""

    depth: int
    nodes: Array
    block: csr_array

    @property
    def row_of_entry(self) -> Array:
        return np.arange(len(self.nodes)).repeat(np.diff(self.block.indptr))


@dataclass(frozen=True)
class Draw:
    """A layer's sample, on the batch's `nodes`, of which the first `valid` have true input states."""

    hop: Hop
    entries: Array  # which of the block's were drawn: one for each edge of `graph`
    weights: Tensor
    graph: Graph
    nodes: Array
    valid: int


class Layered(Sampler):
    """A layer's nodes are those of the layer above, which residuals need, and then the newly drawn ones."""

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int) -> None:
        super().__init__(graph, settings, seed)
        self.depth, self.batch_size = settings.model.layers, settings.train.batch_size
        self.self_loops = bool(settings.model.args.get("self_loops"))
        self.matrix = normalised_adjacency(graph, self.self_loops)

    def weigh(self, hop: Hop, random: np.random.Generator) -> Array:
        """The weight that stands for each entry of the block: 0 unless it is drawn."""
        raise NotImplementedError

    def estimate(self, draw: Draw, h: Tensor) -> Tensor:
        return ops.propagate(draw.graph, h, weight=draw.weights)

    def __len__(self) -> int:
        return math.ceil(len(self.graph.train) / self.batch_size)

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        order = stream(self.seed, "shuffle", number).permutation(self.graph.train)
        # Equal shares: a last batch of a few nodes would take a full step on a very noisy gradient.
        for step, targets in enumerate(np.array_split(order, len(self))):
            yield self.sample(targets, stream(self.seed, "sample", number, step))

    def sample(self, targets: Array, random: np.random.Generator) -> Batch:
        nodes, drawn = targets, []
        for depth in range(self.depth):
            hop = Hop(depth, nodes, self.matrix[nodes])
            weights = self.weigh(hop, random)
            nodes = np.concatenate([nodes, np.setdiff1d(hop.block.indices[weights > 0], nodes)])
            drawn.append((hop, weights, len(nodes)))
        bare = self.graph.subgraph(nodes, nodes[:0], np.zeros(len(nodes) + 1, np.int64))
        layers = tuple(self._layer(bare, nodes, *each) for each in reversed(drawn))
        return Batch(replace(bare, layers=layers), self.graph.targets(nodes, len(targets)))

    def _layer(self, bare: Graph, nodes: Array, hop: Hop, weights: Array, valid: int) -> Graph:
        entries, tensor = np.flatnonzero(weights), self.graph.tensor
        graph = replace(
            bare,
            src=tensor(places_in(nodes, hop.block.indices[entries])),
            in_ptr=tensor(offsets_of(np.bincount(hop.row_of_entry[entries], minlength=len(nodes)))),
            node_mask=tensor(np.arange(len(nodes)) < len(hop.nodes), torch.bool),
        )
        draw = Draw(hop, entries, tensor(weights[entries], torch.float32), graph, nodes, valid)
        return replace(graph, estimate=partial(self.estimate, draw))
