"""A user's encoding: `heat(g, 8)` gives [nodes, k] numbers, which become a node input of that name."""

from dataclasses import replace

import numpy as np

from gnnkit.data.records import GraphColumns, GraphRecord
from gnnkit.data.schema import Field, Schema, Trait
from gnnkit.plugins.functions import described
from gnnkit.preprocessing.fields import with_field
from gnnkit.preprocessing.step import Arrays, Step, as_array


class Encoding(Step):
    width: int | None = None  # the first graph decides it

    def of_graph(self, graph: GraphRecord) -> Arrays:
        function = self.function
        if self.is_pyg:
            from gnnkit.adapters.pyg_transforms import added_columns

            returned = added_columns(function, self.shown(graph), self.inputs)
        else:
            returned = function(self.shown(graph))
        values = as_array(returned)
        if values is None:
            kind = f"{returned.dtype} values" if hasattr(returned, "dtype") else described(returned)
            raise function.failure(f"must return an array [nodes, k] of real numbers, not {kind}")
        if values.ndim not in (1, 2) or len(values) != graph.num_nodes or not values.size:
            raise function.failure(
                f"must return a row for each node, [{graph.num_nodes}, k], not {described(values)}"
            )
        with np.errstate(over="ignore"):
            rows = values.reshape(graph.num_nodes, -1).astype(np.float32)
        if self.width not in (None, rows.shape[1]):
            raise function.failure(
                f"returned {rows.shape[1]} columns here and {self.width} before; pad small graphs with zeros"
            )
        if not np.isfinite(rows).all():
            node, column = np.argwhere(~np.isfinite(rows))[0]
            value = values.reshape(rows.shape)[node, column]
            raise function.failure(f"returned {value} for node {node}, which is not a finite float32")
        self.width = rows.shape[1]
        return {"values": rows}

    def resume_from(self, made: Arrays) -> None:
        self.width = made["values"].shape[1]

    def extended(self, schema: Schema) -> Schema:
        assert self.width is not None
        signless = getattr(self.function.target, "signless", False)
        traits: tuple[Trait, ...] = ("positional", "signless") if signless else ("positional",)
        field = Field(self.function.name, "node", "input", "float32", (self.width,), traits=traits)
        return with_field(schema, field, self.function.request)

    def applied(self, graphs: GraphColumns, made: Arrays) -> GraphColumns:
        return replace(graphs, node={**graphs.node, self.function.name: made["values"]})
