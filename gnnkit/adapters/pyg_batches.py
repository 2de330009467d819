"""A batch as PyG's own models expect it."""

from typing import Any

import torch
from torch import Tensor

from gnnkit.adapters.pyg_graphs import key_of
from gnnkit.core.errors import InputError
from gnnkit.data.schema import Schema
from gnnkit.graph import Graph


def batch_fields(g: Graph, schema: Schema) -> dict[str, Tensor]:
    """The inputs under the keys of an export. They are copies, since a module may change them in place."""
    stored = {"node": g.node, "edge": g.edge, "graph": g.graph}
    inputs = {key_of(f, schema): stored[f.level][f.name].clone() for f in schema.fields if f.role == "input"}
    return inputs | {"edge_index": torch.stack([g.src, g.dst])}


def to_batch(g: Graph, fields: dict[str, Tensor]) -> Any:
    try:
        from torch_geometric.data import Batch
    except ImportError as error:
        raise InputError(
            f"a module whose forward takes one argument gets a PyG batch ({error}): "
            "pip install torch-geometric, or subclass gnnkit.Model"
        ) from error
    return Batch(**fields, batch=g.graph_of_node.clone(), ptr=g.node_ptr.clone(), num_nodes=g.num_nodes)
