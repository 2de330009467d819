"""The start that networks share: from a graph's fields to its first node and edge states."""

import torch
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.models.fitting.one_graph import NodeEmbeddings
from gnnkit.models.flat_inputs import FlatFields
from gnnkit.models.network import Blueprint, Network
from gnnkit.nn import BatchNorm, Dropout, UnsuitableWidth
from gnnkit.nn.edge_table import combinations
from gnnkit.nn.encoders import NO_FACTORS, Encoder, StateFactors
from gnnkit.nn.modules import has_hooks

_SPARSE_SHARE = 0.25


def _non_zeros(g: Graph) -> Tensor | None:
    """Their flat places in `x`, if they are few."""
    places = g.node["x"].flatten().nonzero().squeeze(1)
    return places if len(places) < _SPARSE_SHARE * g.node["x"].numel() else None


class ReadsInputs(Network):
    """Positional encodings are mapped and added like any field, or fill `encoding_share` of the width."""

    def __init__(self, plan: Blueprint, encoding_share: float = 0.0) -> None:
        super().__init__()
        settings, layer, fields = plan.settings, plan.layer, plan.schema.at("node", "input")
        raw = not (settings.input_map or settings.node_embeddings or any(f.vocabulary for f in fields))
        apart = [field for field in fields if "positional" in field.traits and encoding_share and not raw]
        channels = max(round(encoding_share * plan.width), 1) if apart else 0
        if channels == plan.width:
            raise UnsuitableWidth(
                f"model.args.encoding_share leaves none of the width {plan.width} to the inputs",
                about="model.args.encoding_share",
            )
        # Without inputs, a mapped constant would drown the nodes' own vectors under dropout.
        self.only_own = settings.node_embeddings and not fields
        together = [field for field in fields if field not in apart]
        self.nodes = Encoder(together, plan.width - channels, raw=raw or self.only_own)
        self.encodings = Encoder(apart, channels) if apart else None
        self.d_node = plan.width if self.only_own else self.nodes.width + channels
        self.own = NodeEmbeddings(plan.statistics.max_nodes, plan.width) if settings.node_embeddings else None
        uneven = [field for field in fields if "unevenly-scaled" in field.traits and not field.vocabulary]
        self.normed = {field.name: BatchNorm(field.width) for field in uneven if settings.batch_norm}
        for name, norm in self.normed.items():
            self.add_module(f"{name}_norm", norm)

        graph_inputs = plan.schema.at("graph", "input")
        self.graphs = Encoder(graph_inputs, self.d_node) if graph_inputs else None
        self.input_dropout = Dropout(settings.input_dropout)
        self.only_raw_x = raw and [field.name for field in fields] == ["x"] and not graph_inputs

        self.edges, self.flat_edges = None, None
        if settings.edge_features and layer and layer.embeds_edges:
            self.flat_edges = FlatFields(plan.schema.at("edge", "input"))
        elif settings.edge_features or (layer and layer.updates_edges):
            edge_inputs = plan.schema.at("edge", "input") if settings.edge_features else ()
            self.edges = Encoder(edge_inputs, settings.edge_width or plan.width)
        self.d_edge, self.edge_types = (self.edges.width, self.edges.types) if self.edges else (0, 0)
        self.d_edge = self.flat_edges.width if self.flat_edges else self.d_edge
        self.combinations: Tensor | None
        listed = combinations(plan.edge_sizes) if plan.edge_sizes else None
        self.register_buffer("combinations", listed, persistent=False)

    def encode(self, g: Graph) -> tuple[Tensor, Tensor | None]:
        node = dict(g.node)
        for name, norm in self.normed.items():
            node[name] = norm(node[name].reshape(g.num_nodes, -1).to(norm.weight.dtype), g.node_mask)
        h, e = self.nodes(node, g.num_nodes), None
        if self.encodings is not None:
            h = torch.cat([h, self.encodings(node, g.num_nodes)], dim=1)
        if self.own is not None:
            h = self.own(g) if self.only_own else h + self.own(g)
        if self.graphs is not None:
            h = h + self.graphs(g.graph, g.num_graphs).index_select(0, g.graph_of_node)
        edge = g.edge if self.combinations is None else {"x": self.combinations}
        rows = g.num_edges if self.combinations is None else len(self.combinations)
        if self.edges is not None:
            e = self.edges(edge, rows)
        elif self.flat_edges is not None:
            e = self.flat_edges(edge, rows)
        return self._dropped(g, h), e

    def factors(self, g: Graph) -> StateFactors:
        """The states of `encode` as narrow products, where they are such."""
        hooked = any(map(has_hooks, (self.nodes, self.edges, self.input_dropout)))
        if hooked or type(self).encode is not ReadsInputs.encode:
            return NO_FACTORS
        dropped = self.training and self.input_dropout.p
        altered = self.encodings or self.own or self.graphs or self.normed or dropped
        return StateFactors(
            # A sampler may keep a history of the states themselves.
            None if altered or g.layers else self.nodes.factors(g.node, g.num_nodes),
            None if self.edges is None else self.edges.factors(g.edge, g.num_edges),
        )

    def _dropped(self, g: Graph, h: Tensor) -> Tensor:
        # A bag of words is mostly zeros, and drawing for those would take most of a step on the CPU.
        may_be_sparse = self.only_raw_x and g.num_graphs == 1 and h.is_cpu
        places = g.derived(_non_zeros) if may_be_sparse and self.training and self.input_dropout.p else None
        if places is None:
            return self.input_dropout(h)
        return h.new_zeros(h.shape).put_(places, self.input_dropout(h.take(places)))
