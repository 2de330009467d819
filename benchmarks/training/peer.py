"""What the DGL and the PyG network share: input maps, tails, head, loss and loop, in stock torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.training.peer_parts import AtomsAndWalks, input_map, make_head
from gnnkit.core.spec import RunSpec
from gnnkit.data.columns import record_at
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphRecord, Split
from gnnkit.data.schema import Field
from gnnkit.features.registry import stored_features, with_feature_fields
from gnnkit.plugins.finding import Plugins

AGGREGATORS = ["mean", "max", "min", "std"]
SCALERS = ["identity", "amplification", "attenuation"]
IGNORED = -100  # by torch's cross-entropy


class Inputs(NamedTuple):
    graph: Any
    x: Tensor
    edge_x: Tensor | None
    y: Tensor


def tensors(record: GraphRecord, target: Field) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
    """The edges as [2, edges], the node and edge inputs, and the targets."""

    def convert(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else torch.int64)

    x = np.hstack([record.node["x"], record.node["walk"]]) if "walk" in record.node else record.node["x"]
    edge_x = convert(record.edge["x"]) if "x" in record.edge else None
    y = convert(np.atleast_1d(record.fields(target.level)["y"]))
    return convert(np.stack([record.src, record.dst])), convert(x), edge_x, y


def graphs_of(dataset: Dataset, split: Split, part: Array, features: tuple[str, ...]) -> list[Any]:
    """Where the split is of one graph's nodes, that graph with only the part's targets."""
    target = dataset.schema.targets[0]
    if split.level == "node":
        *inputs, y = tensors(dataset.graph(0), target)
        return [(*inputs, y.where(torch.from_numpy(np.isin(np.arange(len(y)), part)), IGNORED))]
    columns = stored_features(dataset, features, dataset.read(part), part)
    schema = with_feature_fields(dataset.schema, features)
    return [tensors(record_at(columns, k, schema), target) for k in range(len(columns))]


def has_labels(dataset: Dataset) -> bool:
    """Then the peers give one logit for each, as the published models do."""
    return dataset.schema.targets[0].level == "graph" and dataset.schema.metric in (
        "roc-auc",
        "average-precision",
    )


class PeerNetwork(nn.Module, ABC):
    def __init__(self, dataset: Dataset, spec: RunSpec, degrees: Tensor) -> None:
        super().__init__()
        settings, schema, self.name = spec.settings.model, dataset.schema, spec.model.layer or spec.model.name
        self.settings, self.target, self.degrees = settings, schema.targets[0], degrees
        widths = [settings.width] * settings.layers + [settings.last_width or settings.width]
        self.nodes, self.edges = input_map(schema.at("node", "input"), widths[0]), None
        if spec.settings.data.features:
            (walks,), atoms = spec.settings.data.features, schema.at("node", "input")[0]
            steps = int(walks.removeprefix("walk:"))
            self.nodes = AtomsAndWalks(atoms, steps, widths[0], settings.args["encoding_share"])
        self.d_edge = settings.edge_width or widths[0]
        self.bonds = schema.at("edge", "input") if settings.edge_features else ()
        if self.name == "gine":  # each layer has tables of its own
            self.edges = nn.Identity()
        elif settings.edge_features or self.name == "gatedgcn":
            self.edges = input_map(self.bonds, self.d_edge)
        self.layers = nn.ModuleList(
            self.make_layer(*pair, last=index == settings.layers)
            for index, pair in enumerate(pairwise(widths), 1)
        )
        norm = nn.BatchNorm1d if settings.batch_norm else nn.Identity
        self.norms = nn.ModuleList(norm(width) for width in widths[1:] if self.needs_tail)
        self.edge_norms = nn.ModuleList(
            nn.BatchNorm1d(width) for width in widths[1:] if self.name == "gatedgcn"
        )
        outputs = len(self.target.vocabulary[0]) if self.target.vocabulary else 1
        outputs = self.target.width if has_labels(dataset) else outputs
        read = widths[-1] * (2 if self.target.level == "edge" else 1)
        self.heads = nn.ModuleList(
            make_head(settings.head, read, outputs, settings.dropout)
            for _ in range(len(widths) if settings.head == "all-layers" else 1)
        )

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
        states, e = [functional.dropout(self.nodes(x), self.settings.input_dropout, self.training)], None
        if self.edges is not None:
            constant = not self.settings.edge_features
            e = self.edges(states[0].new_ones(len(self.ends(graph)[0]), 1) if constant else edge_x)
        activation = getattr(functional, self.settings.activation.replace("-", "_").replace("none", "relu"))
        for index, layer in enumerate(self.layers):
            h, new_e = self.call_layer(layer, graph, states[-1], e)
            if self.needs_tail:
                h = self.norms[index](h)
                h = h if self.name == "gine" and index == len(self.layers) - 1 else activation(h)
                h = functional.dropout(h, self.settings.dropout, self.training)
                h = h + states[-1] if self.settings.residual and h.shape == states[-1].shape else h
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
        self.labels, self.clip = has_labels(dataset), spec.settings.optim.clip
        features, size = spec.settings.data.features, spec.settings.train.batch_size
        train, val = (graphs_of(dataset, split, part, features) for part in (split.train, split.val))
        degrees = torch.cat([edges[1].bincount(minlength=len(x)) for edges, x, *_ in train])
        self.train, self.val = self.loader(train, size, shuffle=True), self.loader(val, size, shuffle=False)
        if split.level == "node":  # one batch, which keeps its sparse matrices from epoch to epoch
            self.train, self.val = list(self.train), list(self.val)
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
        if self.labels:
            return functional.binary_cross_entropy_with_logits(out.flatten(), y.float())
        if y.is_floating_point():
            return functional.l1_loss(out.squeeze(1), y)
        weight = 1 - y.bincount(minlength=out.shape[1]) / len(y) if self.weighted else None
        return functional.cross_entropy(out, y, weight)

    def step(self, batch: Any) -> None:
        self.loss(batch).backward()
        if self.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.clip)
        self.optimiser.step()
        self.optimiser.zero_grad()

    @torch.no_grad()
    def validate(self) -> None:
        self.network.eval()
        for batch in self.val:
            self.loss(batch)
