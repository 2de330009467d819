"""Batches of a few fixed sizes, assembled on the device from one row of numbers each.

The host chooses a batch's members, then the smallest size that holds them, and writes the row. All
that follows has the same shapes whatever the row says, so it can be captured.

Padding is graphs of its own, after the real ones. Its nodes are shared evenly among those graphs, and
its edges are loops shared evenly among those nodes. It repeats the first stored inputs and has no targets.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnkit.batching.batch import Batch
from gnnkit.batching.whole import Resident
from gnnkit.data.records import Array
from gnnkit.data.schema import MISSING_CLASS, Level
from gnnkit.graph import Graph, offsets
from gnnkit.ops.ranges import upload

_SHARES = (0.5, 0.9, 1.0)  # of the sampled batches, that each size holds
_MARGIN = 1.03  # of the largest size, for the epochs that were not sampled
_LEAST_SAVING = 0.04  # of the rows, that makes a smaller size worth capturing
_MULTIPLE = 16
_MEMBERS_PER_PADDING_GRAPH = 8


class Size(NamedTuple):
    nodes: int
    edges: int


@dataclass(frozen=True)
class Planned:
    """A batch before it is assembled. `size` is None, and `row` meaningless, where no size holds it."""

    members: Array
    size: Size | None
    row: Tensor
    real_rows: dict[Level, int]

    @property
    def device(self) -> torch.device:
        return self.row.device


class Padder:
    """Pads batches of up to `batch_size` graphs, to sizes that suit the `sample` of batches."""

    def __init__(self, store: Resident, batch_size: int, sample: Sequence[Array]) -> None:
        self.store, most = store, min(batch_size, len(store))
        self.graphs = most + math.ceil(most / _MEMBERS_PER_PADDING_GRAPH)
        self._node_counts, self._edge_counts = np.diff(store.offsets["node"]), np.diff(store.offsets["edge"])
        # Sums over many more edges than a real node has could overflow within a few layers.
        self.most_loops = int(self._edge_counts.sum() // max(self._node_counts.sum(), 1)) + 1
        ordered = sorted(
            sample, key=lambda each: self._node_counts[each].sum() + self._edge_counts[each].sum()
        )
        self.sizes = self._sizes_for(ordered)
        self.typical = ordered[math.ceil(_SHARES[0] * len(ordered)) - 1]  # every size holds it

    def _tabled(self, batches: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
        """As [batches, graphs]: the members, whether each is real, and its node and edge counts."""
        real = np.arange(self.graphs) < np.array([len(each) for each in batches])[:, None]
        members = np.zeros(real.shape, np.int64)
        members[real] = np.concatenate(batches)
        return members, real, self._node_counts[members] * real, self._edge_counts[members] * real

    def _nodes_needed(self, nodes: Array, edges: Array, graphs: Array, padded_edges: int) -> Array:
        """With a node for each padding graph, and enough of them to carry the loops."""
        return nodes + np.maximum(self.graphs - graphs, -((edges - padded_edges) // self.most_loops))

    def _sizes_for(self, ordered: Sequence[Array]) -> list[Size]:
        graphs, nodes, edges = (each.sum(1) for each in self._tabled(ordered)[1:])
        sizes: list[Size] = []
        for share in reversed(_SHARES):
            held, margin = slice(math.ceil(share * len(ordered))), 1.0 if sizes else _MARGIN
            most_edges = _rounded_up(edges[held].max() * margin)
            most_nodes = self._nodes_needed(nodes[held], edges[held], graphs[held], most_edges).max()
            size = Size(_rounded_up(max(most_nodes * margin, self.graphs)), most_edges)
            if not sizes or sum(size) < (1 - _LEAST_SAVING) * sum(sizes[0]):
                sizes.insert(0, size)
        return sizes

    def plan(self, batches: Sequence[Array], size: Size | None = None) -> list[Planned]:
        """Their rows reach the device in one copy. A given `size` must have room for every batch."""
        members, real, node_counts, edge_counts = self._tabled(batches)
        graphs, nodes, edges = real.sum(1), node_counts.sum(1), edge_counts.sum(1)
        sizes = [size] if size else self.sizes
        fits = np.array(
            [
                (edges <= each.edges) & (self._nodes_needed(nodes, edges, graphs, each.edges) <= each.nodes)
                for each in sizes
            ]
        )
        chosen = fits.argmax(0)
        padded_nodes, padded_edges = np.array(sizes)[chosen].T

        share, extra = np.divmod(padded_nodes - nodes, self.graphs - graphs)
        takes_extra = np.arange(self.graphs) < (graphs + extra)[:, None]
        node_counts = np.where(real, node_counts, share[:, None] + takes_extra)
        edge_counts[:, -1] = padded_edges - edges
        node_ends, edge_ends = node_counts.cumsum(1), edge_counts.cumsum(1)
        loops, with_extra_loop = np.divmod(padded_edges - edges, np.maximum(padded_nodes - nodes, 1))
        columns = [
            np.zeros_like(nodes),  # with the ends that follow, this is `node_ptr`
            node_ends,
            edge_ends,
            self.store.offsets["node"][members] - (node_ends - node_counts),
            self.store.offsets["edge"][members] - (edge_ends - edge_counts),
            members,
            *(nodes, edges, graphs, loops, nodes + with_extra_loop),
        ]
        rows = upload(np.column_stack(columns).astype(np.int64), self.store.device)
        totals = np.column_stack([nodes, edges, graphs]).tolist()
        return [
            Planned(batch, size or (sizes[index] if held else None), row, {"node": n, "edge": e, "graph": g})
            for batch, index, held, row, (n, e, g) in zip(
                batches, chosen, fits.max(0), rows.unbind(), totals, strict=True
            )
        ]

    def assemble(self, row: Tensor, size: Size) -> Batch:
        """It makes a new `Graph`, so whatever layers derive from that is derived within the step."""
        node_ptr, edge_ends, node_jumps, edge_jumps, members, totals = row.split(
            [self.graphs + 1, *[self.graphs] * 4, 5]
        )
        nodes, edges, graphs, loops, extra_loops_end = totals.unbind()
        node, edge, graph = (torch.arange(count, device=row.device) for count in (*size, self.graphs))
        masks: dict[Level, Tensor] = {"node": node < nodes, "edge": edge < edges, "graph": graph < graphs}
        graph_of_node = torch.searchsorted(node_ptr[1:], node, right=True)
        graph_of_edge = torch.searchsorted(edge_ends, edge, right=True)
        node_rows = (node + node_jumps.index_select(0, graph_of_node)) * masks["node"]
        edge_rows = (edge + edge_jumps.index_select(0, graph_of_edge)) * masks["edge"]

        degrees = _take(node_rows, self.store.in_degree)
        in_ptr = offsets(torch.where(masks["node"], degrees, loops + (node < extra_loops_end)))
        src = _take(edge_rows, self.store.src) + node_ptr.index_select(0, graph_of_edge)
        src = torch.where(masks["edge"], src, torch.searchsorted(in_ptr[1:], edge, right=True))
        rows: dict[Level, Tensor] = {"node": node_rows, "edge": edge_rows, "graph": members}
        inputs, targets = self.store.take_fields({level: partial(_take, rows[level]) for level in rows})
        for level, values in targets.items():
            missing = torch.nan if values.is_floating_point() else MISSING_CLASS
            targets[level] = torch.where(masks[level][:, None], values, missing)
        padded = Graph(
            src=src,
            in_ptr=in_ptr,
            node_ptr=node_ptr,
            node=inputs["node"],
            edge=inputs["edge"],
            graph=inputs["graph"],
            node_mask=masks["node"],
            edge_mask=masks["edge"],
            graph_mask=masks["graph"],
            backend=self.store.backend,
        )
        return Batch(padded, targets)


def _rounded_up(count: float) -> int:
    return _MULTIPLE * max(math.ceil(count / _MULTIPLE), 1)


def _take(rows: Tensor, stored: Tensor) -> Tensor:
    """A split without a single edge has no first row for the padding to repeat."""
    return stored.index_select(0, rows) if len(stored) else stored.new_zeros(len(rows), *stored.shape[1:])
