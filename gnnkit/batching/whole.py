"""Batches of whole graphs, gathered from arrays that stay on the device."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gnnkit.batching.batch import Batch
from gnnkit.batching.statistics import in_degrees
from gnnkit.core.seeds import stream
from gnnkit.core.spec import Backend
from gnnkit.data.records import Array, GraphColumns
from gnnkit.data.schema import LEVELS, Field, Level, Schema
from gnnkit.graph import Graph, offsets
from gnnkit.ops.ranges import Ranges


class Store(Protocol):
    offsets: dict[Level, Array]
    backend: Backend

    def __len__(self) -> int: ...

    def gather(self, members: Array) -> Batch: ...


class Resident:
    """Graphs held on a device. It keeps the schema's inputs and targets, and leaves the extras."""

    def __init__(self, graphs: GraphColumns, schema: Schema, device: torch.device, backend: Backend) -> None:
        self.device, self.backend = device, backend
        self.offsets: dict[Level, Array] = {
            "node": graphs.node_offsets,
            "edge": graphs.edge_offsets,
            "graph": np.arange(len(graphs) + 1),
        }
        self.src = torch.as_tensor(graphs.src, device=device)
        self.in_degree = torch.as_tensor(in_degrees(graphs), device=device)
        self.fields = {
            field: torch.as_tensor(_for_torch(graphs.fields(field.level)[field.name], field), device=device)
            for field in schema.fields
            if field.role != "extra" and field.name in graphs.fields(field.level)
        }

    def __len__(self) -> int:
        return len(self.offsets["graph"]) - 1

    def gather(self, members: Array) -> Batch:
        return next(self.gather_each([members]))

    def gather_each(self, batches: Sequence[Array]) -> Iterator[Batch]:
        """A GPU is told of all the batches at once, and needs nothing more from the host."""
        plans = ({level: Ranges(self.offsets[level], members) for level in LEVELS} for members in batches)
        if self.device.type == "cpu":
            return map(self._assemble, plans)
        waiting = deque(plans)
        Ranges.move([ranges for plan in waiting for ranges in plan.values()], self.device)
        return (self._assemble(waiting.popleft()) for _ in batches)  # a used plan holds an index for each row

    def take_fields(
        self, take: Mapping[Level, Callable[[Tensor], Tensor]]
    ) -> tuple[dict[Level, dict[str, Tensor]], dict[Level, Tensor]]:
        """The inputs and the targets, in the rows that `take` picks at each level."""
        inputs: dict[Level, dict[str, Tensor]] = {level: {} for level in LEVELS}
        targets = {}
        for field, stored in self.fields.items():
            values = take[field.level](stored)
            values = values.long() if field.vocabulary else values
            if field.role == "target":
                targets[field.level] = values.reshape(len(values), field.width)
            else:
                inputs[field.level][field.name] = values
        return inputs, targets

    def _assemble(self, rows: Mapping[Level, Ranges]) -> Batch:
        inputs, targets = self.take_fields({level: ranges.take for level, ranges in rows.items()})
        graph = Graph(
            src=rows["edge"].take_shifted(self.src, rows["node"].offsets),
            in_ptr=offsets(rows["node"].take(self.in_degree)),
            node_ptr=rows["node"].offsets,
            node=inputs["node"],
            edge=inputs["edge"],
            graph=inputs["graph"],
            backend=self.backend,
        )
        return Batch(graph, targets)


def _for_torch(values: Array, field: Field) -> Array:
    if field.vocabulary:
        return np.require(values, np.promote_types(values.dtype, np.int8), ["C", "W"])
    # Such a target's variation survives float32 only once the loss has centred it.
    is_double = field.role == "target" and field.dtype == "float64"
    return np.require(values, np.float64 if is_double else np.float32, ["C", "W"])


class WholeGraphs:
    """Every graph once an epoch: shuffled when there is a seed, else in order. The last batch may be short.

    With `draws`, an epoch is that many batches instead, each drawn afresh from all the graphs.
    """

    def __init__(
        self,
        graphs: Store,
        batch_size: int,
        seed: int | None = None,
        *,
        by_size: bool = False,
        draws: int | None = None,
    ) -> None:
        self.graphs, self.batch_size, self.seed = graphs, batch_size, seed
        self.by_size, self.draws = by_size, draws
        self._length = len(self.members(0))
        self.use_backend(graphs.backend)

    def use_backend(self, backend: Backend) -> None:
        self.graphs.backend = backend
        # One large graph is the same batch every time, and keeps what layers derive from it.
        self._only = self.graphs.gather(np.zeros(1, np.int64)) if len(self.graphs) == 1 else None

    def __len__(self) -> int:
        return self._length

    def members(self, number: int) -> list[Array]:
        count = len(self.graphs)
        if self.draws and self.seed is not None:
            random, size = stream(self.seed, "draw", number), min(self.batch_size, count)
            return [random.choice(count, size, replace=False) for _ in range(self.draws)]
        order = (
            np.arange(count) if self.seed is None else stream(self.seed, "shuffle", number).permutation(count)
        )
        sizes = np.diff(self.graphs.offsets["node"])[order]
        groups = [order[sizes == size] for size in np.unique(sizes)] if self.by_size else [order]
        return [
            each[k : k + self.batch_size] for each in groups for k in range(0, len(each), self.batch_size)
        ]

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        if self._only:
            return iter([self._only] * len(self))
        if isinstance(self.graphs, Resident):
            return self.graphs.gather_each(self.members(number))
        return map(self.graphs.gather, self.members(number))
