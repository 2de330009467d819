"""An unchanged module that takes a PyG batch, or that batch's tensors by name, as a `Model`."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.adapters.pyg_batches import batch_fields, to_batch
from gnnkit.core.errors import InputError
from gnnkit.data.schema import LEVELS, Schema
from gnnkit.graph import Graph
from gnnkit.models.arguments import signature_after_context
from gnnkit.models.context import ModelContext
from gnnkit.models.network import Model
from gnnkit.models.plugins.loading import is_lazy
from gnnkit.nn.encoders import Encoder

# What gnnkit gives a constructor, and what decides each.
_GIVEN = {
    "in_channels": "model.width or --params",
    "hidden_channels": "model.width or --params",
    "out_channels": "the targets",
    "edge_dim": "model.edge_features=true and model.edge_width",
}
_OF_THE_STACK = ("residual", "batch_norm", "size_norm", "activation", "dropout", "head")


def as_model(cls: type[nn.Module]) -> type[Model]:
    parameters = inspect.signature(cls).parameters
    inputs = list(inspect.signature(cls.forward).parameters)[1:]
    takes_tensors = inputs[1:2] == ["edge_index"]
    # PyG's GAT and PNA hand `edge_dim` on to their layers.
    takes_edge_dim = "edge_dim" in parameters or getattr(cls, "supports_edge_attr", False)
    needs_edge_dim = "edge_dim" in parameters and parameters["edge_dim"].default is inspect.Parameter.empty
    idle = {
        **dict.fromkeys(_OF_THE_STACK, True),
        "layers": "num_layers" not in parameters,
        "width": not (takes_edge_dim or {"in_channels", "hidden_channels"} & parameters.keys()),
        "input_dropout": "in_channels" not in parameters,
        "edge_features": not takes_edge_dim,
        "readout": not takes_tensors,
    }

    class Adapted(Model):
        idle_settings = frozenset(f"model.{name}" for name, is_idle in idle.items() if is_idle)

        def __init__(self, ctx: ModelContext, **arguments: Any) -> None:
            super().__init__()
            for name in arguments.keys() & _GIVEN.keys():
                cause = f"leave out model.args.{name}: it follows from {_GIVEN[name]}"
                raise InputError(cause, about=f"model.args.{name}")
            settings, self.schema = ctx.settings, ctx.schema
            self.nodes = ctx.without_edge_inputs().encoder() if "in_channels" in parameters else None
            self.edges = None
            if needs_edge_dim or (takes_edge_dim and settings.edge_features):
                fields = ctx.schema.at("edge", "input") if settings.edge_features else ()
                self.edges = Encoder(fields, settings.edge_width or ctx.width)
                arguments["edge_dim"] = self.edges.width

            # Rows for nodes become those of graphs by the readout alone. Anything else takes a head.
            has_head = ctx.schema.links or (takes_tensors and list(ctx.outputs) not in (["node"], ["graph"]))
            self.readout = settings.readout if takes_tensors and list(ctx.outputs) == ["graph"] else None
            self.head = ctx.head(ctx.width) if has_head else None
            sizes = {
                "in_channels": lambda: ctx.width,
                "hidden_channels": lambda: ctx.width,
                "out_channels": lambda: ctx.width if has_head else ctx.d_out,
                "num_layers": lambda: ctx.layers,
            }
            self.inner = cls(
                **{name: size() for name, size in sizes.items() if name in parameters} | arguments
            )
            if is_lazy(self.inner):
                with torch.no_grad():
                    self.eval()(_smallest_batch(ctx.schema))
                self.train()

        def forward(self, g: Graph) -> Any:
            fields = batch_fields(g, self.schema)
            if self.nodes is not None:
                fields["x"] = self.nodes(g)[0]
            if self.edges is not None:
                fields["edge_attr"] = self.edges(g.edge, g.num_edges)
            if not takes_tensors:
                out = self.inner(to_batch(g, fields))
                return out if self.head is None else self.head(g, out)
            offered = {"batch": g.graph_of_node} | ({"edge_attr": fields["edge_attr"]} if self.edges else {})
            out = self.inner(
                fields["x"], fields["edge_index"], **{k: offered[k] for k in offered if k in inputs}
            )
            if self.head is not None:
                return self.head(g, out)
            is_by_node = isinstance(out, Tensor) and out.dim() == 2 and len(out) == g.num_nodes
            return ops.pool(g, out, self.readout) if self.readout and is_by_node else out

    own = [each for each in parameters.values() if cls.__init__ is not nn.Module.__init__]
    Adapted.__init__.__signature__ = signature_after_context(own, [*_GIVEN, "num_layers"])  # type: ignore[attr-defined]
    return Adapted


def batch_hint(error: Exception) -> str:
    """PyG gives None for `y`, `x`, `pos` or `edge_attr` where a batch lacks it."""
    lacking = "NoneType" in str(error)
    return "\nThe batch has no targets, and only the inputs that the dataset has" if lacking else ""


def _smallest_batch(schema: Schema) -> Graph:
    """Two graphs of two linked nodes, from which lazy parameters take their sizes."""
    rows = {"node": 4, "edge": 4, "graph": 2}
    fields: dict[str, Any] = {
        level: {
            f.name: torch.zeros(rows[level], *f.shape, dtype=torch.long if f.vocabulary else torch.float32)
            for f in schema.at(level, "input")
        }
        for level in LEVELS
    }
    g = Graph.from_edges([0, 1, 2, 3], [1, 0, 3, 2], [2, 2], **fields)
    return replace(g, pairs=torch.tensor([[0, 1], [2, 3]])) if schema.links else g
