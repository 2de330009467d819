"""What the DGL and the PyG network share: input maps, tails, head, loss and loop, in stock torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field
from gnnkit.plugins.finding import Plugins

AGGREGATORS = ["mean", "max", "min", "std"]
SCALERS = ["identity", "amplification", "attenuation"]


class Inputs(NamedTuple):
    graph: Any
    x: Tensor
    edge_x: Tensor | None
    y: Tensor


def tensors(record: GraphRecord, target: Field) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """The edges as [2, edges], the node and edge inputs, and the targets."""

    def convert(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else torch.int64)

    edge_x = convert(record.edge["x"]) if "x" in record.edge else None
    y = convert(np.atleast_1d(record.fields(target.level)["y"]))
    return convert(np.stack([record.src, record.dst])), convert(record.node["x"]), edge_x, y


def input_map(fields: tuple[Field, ...], width: int) -> nn.Module:
    if fields and fields[0].vocabulary:
        return nn.Embedding(len(fields[0].vocabulary[0]), width)
    return nn.Linear(fields[0].width if fields else 1, width)


def perceptron(*widths: int) -> nn.Module:
    return nn.Sequential(*[part for pair in pairwise(widths) for part in (nn.ReLU(), nn.Linear(*pair))][1:])


def gin_mlp(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width))


class PeerNetwork(nn.Module, ABC):
    def __init__(self, dataset: Dataset, spec: RunSpec, degrees: Tensor) -> None:
        super().__init__()
        settings, schema, self.name = spec.settings.model, dataset.schema, spec.model.layer or spec.model.name
        self.settings, self.target, self.degrees = settings, schema.targets[0], degrees
        widths = [settings.width] * settings.layers + [settings.last_width or settings.width]
        self.nodes, self.edges = input_map(schema.at("node", "input"), widths[0]), None
        self.d_edge = settings.edge_width or widths[0]
        if settings.edge_features or self.name == "gatedgcn":
            self.edges = input_map(schema.at("edge", "input") if settings.edge_features else (), self.d_edge)
        self.layers = nn.ModuleList(
            self.make_layer(*pair, last=index == settings.layers)
            for index, pair in enumerate(pairwise(widths), 1)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:] if self.needs_tail)
        self.edge_norms = nn.ModuleList(
            nn.BatchNorm1d(width) for width in widths[1:] if self.name == "gatedgcn"
        )
        outputs = len(self.target.vocabulary[0]) if self.target.vocabulary else 1
        read = widths[-1] * (2 if self.target.level == "edge" else 1)
        heads = (
            [(read, outputs)] * len(widths) if self.name == "gin" else [(read, read // 2, read // 4, outputs)]
        )
        self.heads = nn.ModuleList(perceptron(*each) for each in heads)

    @property
    def needs_tail(self) -> bool:
        return True

    @abstractmethod
    def make_layer(self, d_in: int, d_out: int, last: bool) -> nn.Module: ...

    @abstractmethod
    def call_layer(self, layer: nn.Module, graph: Any, h: Tensor, e: Any) -> tuple[Tensor, Any]: ...

    @abstractmethod
    def ends(self, graph: Any) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def pool(self, graph: Any, h: Tensor) -> Tensor: ...

    def forward(self, graph: Any, x: Tensor, edge_x: Tensor | None) -> Tensor:
        states, e = [self.nodes(x)], None
        if self.edges is not None:
            constant = not self.settings.edge_features
            e = self.edges(states[0].new_ones(len(self.ends(graph)[0]), 1) if constant else edge_x)
        activation = getattr(functional, self.settings.activation.replace("-", "_").replace("none", "relu"))
        for index, layer in enumerate(self.layers):
            h, new_e = self.call_layer(layer, graph, states[-1], e)
            if self.needs_tail:
                h = activation(self.norms[index](h))
                h = h + states[-1] if h.shape == states[-1].shape else h
            if self.edge_norms and index < len(self.layers) - 1:
                e = e + activation(self.edge_norms[index](new_e))
            states.append(h)
        read = zip(self.heads, states[-len(self.heads) :], strict=True)
        return sum(self._predict(head, graph, h) for head, h in read)

    def _predict(self, head: Any, graph: Any, h: Tensor) -> Tensor:
        if self.target.level != "edge":
            return head(self.pool(graph, h) if self.target.level == "graph" else h)
        # As in gnnkit, the first map's products are taken for each node, not for each edge.
        for_src, for_dst = head[0].weight.chunk(2, dim=1)
        at_src, at_dst = functional.linear(h, for_src), functional.linear(h, for_dst, head[0].bias)
        return head[1:](self.add_ends(graph, at_src, at_dst))

    def add_ends(self, graph: Any, at_src: Tensor, at_dst: Tensor) -> Tensor:
        src, dst = self.ends(graph)
        return at_src.index_select(0, src) + at_dst.index_select(0, dst)


class PeerTraining(ABC):
    network_class: type[PeerNetwork]

    def __init__(self, dataset: Dataset, split: Split, spec: RunSpec, plugins: Plugins = ()) -> None:
        self.weighted = dataset.schema.metric == "balanced-accuracy"
        target, size = dataset.schema.targets[0], spec.settings.train.batch_size
        train, val = ([tensors(dataset.graph(i), target) for i in part] for part in (split.train, split.val))
        degrees = torch.cat([edges[1].bincount(minlength=len(x)) for edges, x, *_ in train])
        self.train, self.val = self.loader(train, size, shuffle=True), self.loader(val, size, shuffle=False)
        self.network, optim = self.network_class(dataset, spec, degrees), spec.settings.optim
        parameters = self.network.parameters()
        self.optimiser = torch.optim.Adam(parameters, optim.lr, weight_decay=optim.weight_decay, fused=True)

    @abstractmethod
    def loader(self, graphs: list[Any], size: int, shuffle: bool) -> Iterable[Any]: ...

    @abstractmethod
    def unpack(self, batch: Any) -> Inputs: ...

    def batches(self) -> Iterable[Any]:
        return self.train

    def loss(self, batch: Any) -> Tensor:
        *inputs, y = self.unpack(batch)
        out = self.network(*inputs)
        if y.is_floating_point():
            return functional.l1_loss(out.squeeze(1), y)
        weight = 1 - y.bincount(minlength=out.shape[1]) / len(y) if self.weighted else None
        return functional.cross_entropy(out, y, weight)

    def step(self, batch: Any) -> None:
        self.loss(batch).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()

    @torch.no_grad()
    def validate(self) -> None:
        self.network.eval()
        for batch in self.val:
            self.loss(batch)
