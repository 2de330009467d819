"""The one stack that turns any layer into a model: input map, layers with their tails, head."""

from dataclasses import replace

from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph
from gnnkit.models.heads import make_head
from gnnkit.models.network import Blueprint, Network, Output
from gnnkit.nn import Context, Layer, Tail
from gnnkit.nn.encoders import Encoder


class Block(nn.Module):
    """A layer and its tail. The residual is left out where the width changes."""

    def __init__(self, layer: Layer, ctx: Context, residual: bool) -> None:
        super().__init__()
        self.layer, self.ctx = layer, ctx
        self.residual = residual and ctx.d_in == ctx.d_out
        if layer.normalises_itself:
            ctx = replace(ctx, batch_norm=False, size_norm=False, dropout=0.0)
        self.tail = Tail(ctx)
        self.edge_tail = Tail(ctx, "edge") if layer.updates_edges else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        z, new_e = self.layer(g, h, e)
        if self.edge_tail is not None and not self.ctx.is_last:  # no head reads the last edge state
            new_e = self.edge_tail(g, new_e, e if self.residual else None)
        return self.tail(g, z, h if self.residual else None), new_e


class Stack(Network):
    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        settings, layer = plan.settings, plan.layer
        assert layer is not None
        self.nodes = Encoder(plan.schema.at("node", "input"), plan.width, raw=not settings.input_map)
        graph_inputs = plan.schema.at("graph", "input")
        self.graphs = Encoder(graph_inputs, self.nodes.width) if graph_inputs else None
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.edges = None
        if settings.edge_features or layer.updates_edges:
            fields = plan.schema.at("edge", "input") if settings.edge_features else ()
            self.edges = Encoder(fields, settings.edge_width or plan.width)
        edge_types = self.edges.types if self.edges else 0
        self.edge_table = bool(edge_types) and layer.reads_edge_table

        widths = [self.nodes.width, *[plan.width] * (settings.layers - 1), _last_width(plan)]
        d_edge = self.edges.width if self.edges else 0
        self.blocks = nn.ModuleList()
        for index in range(settings.layers):
            ctx = plan.context(*widths[index : index + 2], index=index, d_edge=d_edge, edge_types=edge_types)
            gives_logits = ctx.is_last and settings.head == "none"
            if gives_logits:
                ctx = replace(ctx, batch_norm=False, size_norm=False, activation="none", dropout=0.0)
            self.blocks.append(Block(plan.make_layer(ctx), ctx, settings.residual and not gives_logits))
            d_edge = ctx.d_out if layer.updates_edges else d_edge

        self.read_all_layers = settings.head == "all-layers"
        read = widths if self.read_all_layers else widths[-1:]
        self.levels = list(plan.outputs)
        self.heads = nn.ModuleList(
            nn.ModuleList(make_head(settings.head, level, width, count, settings.readout) for width in read)
            for level, count in plan.outputs.items()
        )

    def forward(self, g: Graph) -> Output:
        h, e = self.nodes(g.node, g.num_nodes), None
        if self.graphs is not None:
            h = h + self.graphs(g.graph, g.num_graphs).index_select(0, g.graph_of_node)
        if self.edges is not None:
            e = self.edges.table() if self.edge_table else self.edges(g.edge, g.num_edges)
        h = self.input_dropout(h)
        earlier = []
        for block in self.blocks:
            earlier += [h] if self.read_all_layers else []
            h, e = block(g, h, e)
        levels = {}
        for level, heads in zip(self.levels, self.heads, strict=True):
            first, *others = (
                head(g, state) for head, state in zip(heads.children(), [*earlier, h], strict=True)
            )
            levels[level] = sum(others, first)
        return Output(levels)

    def first_layer(self) -> nn.Module:
        return self.blocks[0]


def _last_width(plan: Blueprint) -> int:
    if plan.settings.head != "none":
        return plan.settings.last_width or plan.width
    if len(plan.outputs) > 1 or "edge" in plan.outputs:
        raise InputError("model.head = 'none' suits only node targets or graph targets, not edges or both")
    return next(iter(plan.outputs.values()))
