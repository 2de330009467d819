"""The one graph type: a graph, a batch, a sampled subgraph and a padded batch are all a `Graph`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Backend

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Graph:
    """Directed edges sorted by destination, and the input fields. Targets travel beside it.

    The edges into node i are `in_ptr[i]:in_ptr[i + 1]`, and graph k owns the nodes
    `node_ptr[k]:node_ptr[k + 1]`. No edge joins two graphs.

    The masks are None unless the batch is padded. Padding then forms graphs of its own at the end,
    so only what mixes rows of different graphs, such as batch norm, has to look at them.

    A sampled batch has `layers`: the same nodes again for each layer, with the edges drawn for it, and
    a `node_mask` of the rows that those edges serve. Their `estimate` maps h to the sampler's estimate
    of P h, where P is the normalised adjacency of the whole graph.

    In link prediction, `pairs` holds the [pairs, 2] nodes to score, the lower of each first.
    """

    src: Tensor
    in_ptr: Tensor
    node_ptr: Tensor
    node: Mapping[str, Tensor] = field(default_factory=dict)
    edge: Mapping[str, Tensor] = field(default_factory=dict)
    graph: Mapping[str, Tensor] = field(default_factory=dict)
    node_mask: Tensor | None = None
    edge_mask: Tensor | None = None
    graph_mask: Tensor | None = None
    backend: Backend = "auto"
    layers: tuple["Graph", ...] = ()
    estimate: Callable[[Tensor], Tensor] | None = None
    pairs: Tensor | None = None

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any,
        num_nodes: int | list[int],
        *,
        node: Mapping[str, Tensor] | None = None,
        edge: Mapping[str, Tensor] | None = None,
        graph: Mapping[str, Tensor] | None = None,
        backend: Backend = "auto",
    ) -> "Graph":
        """Sort edges given in any order, and their fields. A list of node counts makes a batch."""
        src, dst = torch.as_tensor(src, dtype=torch.int64), torch.as_tensor(dst, dtype=torch.int64)
        sizes = torch.as_tensor(num_nodes, dtype=torch.int64, device=src.device).reshape(-1)
        total = int(sizes.sum())
        if src.shape != dst.shape or src.dim() != 1:
            raise InputError("src and dst must be two lists of equal length")
        if len(src) and (min(src.min(), dst.min()) < 0 or max(src.max(), dst.max()) >= total):
            raise InputError(f"an edge names a node outside 0..{total - 1}")
        for level, fields, rows in (
            ("node", node, total),
            ("edge", edge, len(src)),
            ("graph", graph, len(sizes)),
        ):
            for name, values in (fields or {}).items():
                if len(values) != rows:
                    raise InputError(f"the {level} field {name!r} has {len(values)} rows, not {rows}")
        owner = torch.repeat_interleave(sizes)
        if bool((owner[src] != owner[dst]).any()):
            raise InputError("an edge joins two graphs of the batch")
        order = torch.argsort(dst * total + src, stable=True)
        return cls(
            src=src[order],
            in_ptr=offsets(torch.bincount(dst, minlength=total)),
            node_ptr=offsets(sizes),
            node=node or {},
            edge={name: values[order] for name, values in (edge or {}).items()},
            graph=graph or {},
            backend=backend,
        )

    @property
    def num_nodes(self) -> int:
        return self.in_ptr.shape[0] - 1

    @property
    def num_edges(self) -> int:
        return self.src.shape[0]

    @property
    def num_graphs(self) -> int:
        return self.node_ptr.shape[0] - 1

    @property
    def device(self) -> torch.device:
        return self.src.device

    @cached_property
    def dst(self) -> Tensor:
        return torch.repeat_interleave(self.in_degree, output_size=self.num_edges)

    @cached_property
    def in_degree(self) -> Tensor:
        return self.in_ptr.diff()

    @cached_property
    def out_degree(self) -> Tensor:
        ones = self.src.new_ones(()).expand(self.num_edges)
        return self.src.new_zeros(self.num_nodes).scatter_add_(0, self.src, ones)

    @cached_property
    def node_counts(self) -> Tensor:
        return self.node_ptr.diff()

    @cached_property
    def edge_counts(self) -> Tensor:
        return self.in_ptr[self.node_ptr].diff()

    @cached_property
    def graph_of_node(self) -> Tensor:
        return torch.repeat_interleave(self.node_counts, output_size=self.num_nodes)

    @cached_property
    def graph_of_edge(self) -> Tensor:
        return torch.repeat_interleave(self.edge_counts, output_size=self.num_edges)

    @cached_property
    def reverse_order(self) -> Tensor:
        """Edge k of `reversed` is edge `reverse_order[k]` of this graph, turned round."""
        return torch.argsort(self.src, stable=True)

    @cached_property
    def reversed(self) -> "Graph":
        """With every edge turned round, and its inputs with it. Edge states go by `e[g.reverse_order]`."""
        order = self.reverse_order
        return replace(
            self,
            src=self.dst[order],
            in_ptr=offsets(self.out_degree),
            edge={name: values[order] for name, values in self.edge.items()},
            edge_mask=None if self.edge_mask is None else self.edge_mask[order],
            layers=(),
            estimate=None,
        )

    def for_layer(self, index: int) -> "Graph":
        return self.layers[index] if self.layers else self

    def derived(self, compute: Callable[..., T], *arguments: Any) -> T:
        """`compute(self, *arguments)`, worked out once however many layers ask for it."""
        known = self.__dict__.setdefault("_derived", {})
        key = (compute, *arguments)
        if key not in known:
            known[key] = compute(self, *arguments)
        return known[key]


def offsets(counts: Tensor) -> Tensor:
    """Where each run starts, and where the last one ends."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])
