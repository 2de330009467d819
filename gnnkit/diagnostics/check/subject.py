"""The model that `check` examines, built as `train` would build it, and what can be seen of it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnkit.batching.batch import Batch
from gnnkit.batching.links import PairBatches, laid_out
from gnnkit.batching.parts import Parts
from gnnkit.batching.whole import Resident
from gnnkit.core.seeds import stream
from gnnkit.core.spec import RunSpec
from gnnkit.data.columns import concatenate
from gnnkit.data.dataset import Dataset
from gnnkit.data.links import NonLinks
from gnnkit.data.records import GraphRecord
from gnnkit.datasets.synthetic.probe import TRAINING_EXAMPLES
from gnnkit.graph import Graph
from gnnkit.models.context import Heads
from gnnkit.models.fitting.one_graph import NodeTable
from gnnkit.models.network import Network
from gnnkit.nn import Layer
from gnnkit.plugins.finding import Plugins
from gnnkit.training.engines.eager import training_pass
from gnnkit.training.model import new_model

CPU = torch.device("cpu")

# Of a tensor's largest value. Sums in another order differ by far less in float32.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Seen:
    """The predictions, and the node states that each layer gave, or that a whole model gave its head."""

    output: Tensor
    states: list[Tensor]

    @property
    def tensors(self) -> list[Tensor]:
        return [self.output, *self.states]

    @property
    def finite(self) -> bool:
        return all(each.isfinite().all() for each in self.tensors)

    def gap(self, other: "Seen") -> float:
        """The largest relative difference. Logits near zero are no smaller a scale than 1."""
        gaps = []
        for ours, theirs in zip(self.tensors, other.tensors, strict=True):
            scale = ours.abs().max().clamp(min=1 if ours is self.output else 1e-6)
            gaps.append((ours - theirs).abs().max() / scale)
        return float(torch.stack(gaps).max())

    def without_order(self) -> "Seen":
        return Seen(self.output, [each.sort(dim=0).values for each in self.states])


class Subject:
    def __init__(self, spec: RunSpec, dataset: Dataset, plugins: Plugins) -> None:
        self.spec, self.dataset, self.plugins = spec, dataset, plugins
        self._parts = parts = Parts(dataset, spec, CPU, plugins=plugins)
        train, statistics = parts.for_training()
        self.train = train
        self.schema, self.model = parts.schema, new_model(spec, parts.schema, statistics, CPU, plugins)
        self.network = self.model.network
        torch.default_generator.manual_seed(spec.seed)
        self.network.prepare(train, parts.for_scoring("val"), spec.seed)
        if self.schema.links:
            links, count = parts.split.train, TRAINING_EXAMPLES // 2
            others = NonLinks(dataset.manifest.nodes, links).draw(stream(0, "probe"), count, distinct=True)
            self.examples = PairBatches.batch(parts.link_graph, *laid_out(links[:count], others))
        else:
            graphs = Resident(parts.read("train"), self.schema, CPU, spec.settings.train.backend)
            self.examples = graphs.gather(np.arange(len(graphs)))

    @property
    def is_tied_to_one_graph(self) -> bool:
        if self.schema.links:
            return any(isinstance(each, NodeTable) for each in self.network.modules())
        return len(self.dataset) == 1

    @property
    def fits_beforehand(self) -> bool:
        """Like a kernel or an embedding, it learns outside the task's gradient, from the training graphs."""
        return type(self.network).prepare is not Network.prepare

    def batch(self, graphs: Sequence[GraphRecord]) -> Batch:
        settings = self.spec.settings
        columns = self._parts.pipeline(concatenate(graphs, self.dataset.schema))
        resident = Resident(self._parts.prepare(columns), self.schema, CPU, settings.train.backend)
        return resident.gather(np.arange(len(graphs)))

    @torch.no_grad()
    def see(self, graphs: Sequence[GraphRecord] | Batch) -> Seen:
        """As in scoring, where nothing may be random and batch norm mixes no graphs."""
        g, states = (graphs if isinstance(graphs, Batch) else self.batch(graphs)).graph, []

        def note(layer: Layer, inputs: tuple[Graph, ...], returned: tuple[Tensor, ...]) -> None:
            if inputs[0] is g:  # and not a pooled graph
                states.append(returned[0].clone())

        def note_last(heads: Heads, inputs: tuple[Any, ...]) -> None:
            if len(inputs) == 2 and inputs[0] is g:
                states.append(inputs[1].clone())

        with ExitStack() as hooks:
            for heads in (each for each in self.network.modules() if isinstance(each, Heads)):
                hooks.enter_context(heads.register_forward_pre_hook(note_last))
            for layer in self._layers():
                hooks.enter_context(layer.register_forward_hook(note))
            (output,) = self.network.eval()(g).levels.values()
        return Seen(output, states)

    def learn_from(self, batch: Batch) -> tuple[Tensor, float]:
        """The training loss and the accuracy. The gradients are left on the parameters."""
        self.network.train().zero_grad()
        loss, _, outputs = training_pass(self.network, self.model.task, batch)
        if loss.requires_grad:
            loss.backward()
        with torch.no_grad():
            return loss.detach(), self.model.task.score(outputs, batch.targets).value

    def gradients(self) -> dict[str, Tensor]:
        return {name: each.grad for name, each in self.network.named_parameters() if each.grad is not None}

    def _layers(self) -> Iterator[Layer]:
        return (module for module in self.network.modules() if isinstance(module, Layer))
