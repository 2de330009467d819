"""What all samplers share: the graph that they draw from, and what training asks of them."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from gnnkit.batching.batch import Batch
from gnnkit.batching.whole import Resident
from gnnkit.core.spec import Backend, Settings
from gnnkit.data.columns import offsets_of
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, MISSING_CLASS, Level, Schema
from gnnkit.graph import Graph


class LargeGraph:
    """One graph in the host's memory, with targets on the `train` nodes only. Samples go to `device`."""

    def __init__(
        self, graph: GraphColumns, schema: Schema, train: Array, device: torch.device, backend: Backend
    ) -> None:
        held = Resident(graph, schema, torch.device("cpu"), backend)
        self.train, self.device, self.backend = train, device, backend
        self.src, self.in_ptr, self.fields = graph.src, offsets_of(held.in_degree.numpy()), held.fields
        self.num_nodes = len(self.in_ptr) - 1

    def tensor(self, values: Array, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def inputs(self, level: Level, rows: Array) -> dict[str, Tensor]:
        return {
            field.name: (values[rows].long() if field.vocabulary else values[rows]).to(self.device)
            for field, values in self.fields.items()
            if (field.level, field.role) == (level, "input")
        }

    def subgraph(self, nodes: Array, sources: Array, in_ptr: Array, edges: Array | None = None) -> Graph:
        """`sources` are places in `nodes`. Edge inputs come along where `edges` numbers the edges."""
        rows = dict(zip(LEVELS, (nodes, edges, np.zeros(1, np.int64)), strict=True))
        node, edge, graph = ({} if each is None else self.inputs(level, each) for level, each in rows.items())
        src, starts, node_ptr = map(self.tensor, (sources, in_ptr, np.array([0, len(nodes)])))
        return Graph(src, starts, node_ptr, node, edge, graph, backend=self.backend)

    def targets(self, nodes: Array, counted: int) -> dict[Level, Tensor]:
        """Those of the first `counted` nodes; the others are missing."""
        ((field, stored),) = (pair for pair in self.fields.items() if pair[0].role == "target")
        values = stored[nodes].reshape(len(nodes), field.width)
        values = values.long() if field.vocabulary else values
        values[counted:] = MISSING_CLASS if field.vocabulary else torch.nan
        return {"node": values.to(self.device)}


class Sampler(nn.Module):
    """A batch source. Its parameters train with the network's, and its `state` is in the checkpoint.

    Drawing a batch must change nothing, since a resumed epoch draws its earlier batches again.
    """

    def __init__(self, graph: LargeGraph, settings: Settings, seed: int) -> None:
        super().__init__()
        self.graph, self.seed = graph, seed

    def __len__(self) -> int:
        raise NotImplementedError

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        raise NotImplementedError

    def take_penalty(self) -> Tensor | None:
        """What the forward pass that has just run adds to the loss."""
        return None

    def state(self) -> Mapping[str, Tensor]:
        return self.state_dict()

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.load_state_dict(state)


def places_in(nodes: Array, wanted: Array) -> Array:
    order = np.argsort(nodes)
    return order[np.searchsorted(nodes, wanted, sorter=order)]
