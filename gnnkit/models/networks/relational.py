from dataclasses import replace

import msgspec
from torch import Tensor

from gnnkit.core.errors import InputError
from gnnkit.data.schema import Field, Schema
from gnnkit.graph import Graph
from gnnkit.models.network import Blueprint, Output
from gnnkit.models.stack import Stack


def edge_type_field(schema: Schema, model: str) -> Field:
    """An edge's type is the first column of its first categorical input."""
    for field in schema.at("edge", "input"):
        if field.vocabulary:
            return field
    raise InputError(f"{model} needs edge types, and these edge features are numbers; mpnn takes those")


def edge_types(g: Graph, field: Field) -> Tensor:
    return g.edge[field.name].reshape(g.num_edges, field.width)[:, 0].long()


class Relational(Stack):
    """The stack for layers that read an edge's type as `x`."""

    def __init__(self, plan: Blueprint) -> None:
        typed, edge_inputs = edge_type_field(plan.schema, "rgcn"), plan.schema.at("edge", "input")
        kept = [field for field in plan.schema.fields if field not in edge_inputs]
        only_type = Field("x", "edge", "input", typed.dtype, vocabulary=(typed.vocabulary or ())[:1])
        super().__init__(
            replace(plan, schema=msgspec.structs.replace(plan.schema, fields=(*kept, only_type)))
        )
        self.typed = typed
        self.edges = None  # the types choose matrices, so they need no embedding

    def forward(self, g: Graph) -> Output:
        return super().forward(replace(g, edge={"x": edge_types(g, self.typed)}))
