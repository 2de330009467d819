from dataclasses import replace

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.data.schema import Field
from gnnkit.graph import Graph
from gnnkit.models.network import Blueprint, Output
from gnnkit.models.stack import Stack


class Relational(Stack):
    """The stack for layers that read an edge's type, which is its first categorical input, as `x`."""

    def __init__(self, plan: Blueprint) -> None:
        edge_inputs = plan.schema.at("edge", "input")
        typed = next((field for field in edge_inputs if field.vocabulary), None)
        if typed is None or typed.vocabulary is None:
            raise InputError("rgcn needs edge types, and these edge features are numbers; mpnn takes those")
        kept = [field for field in plan.schema.fields if field not in edge_inputs]
        only_type = Field("x", "edge", "input", typed.dtype, vocabulary=typed.vocabulary[:1])
        super().__init__(
            replace(plan, schema=msgspec.structs.replace(plan.schema, fields=(*kept, only_type)))
        )
        self.typed = typed
        self.edges = None  # the types choose matrices, so they need no embedding

    def forward(self, g: Graph) -> Output:
        types = g.edge[self.typed.name].reshape(g.num_edges, self.typed.width)[:, 0]
        return super().forward(replace(g, edge={"x": types.long()}))
