"""A PyG transform as a rewiring, by the edges that it leaves, or as an encoding, by the columns it adds."""

import functools
from typing import Any

import torch
from torch import Tensor

from gnnkit.adapters.pyg_graphs import import_data, key_of
from gnnkit.core.progress import log
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.plugins.functions import UsersFunction, described


def new_edges(transform: UsersFunction, graph: GraphRecord, inputs: Schema) -> Any:
    before, after = _transformed(transform, graph, inputs)
    for key, values in after.items():
        if not key.startswith("edge_") and not _is_same(before.get(key), values):
            raise transform.failure(
                f"sets {key}, and a rewiring gives only edges. Name a transform that adds to the nodes in "
                "data.features"
            )
        if key not in before:
            _warn_of_dropped(transform.request, key)
    return after.get("edge_index")


def added_columns(transform: UsersFunction, graph: GraphRecord, inputs: Schema) -> Tensor:
    before, after = _transformed(transform, graph, inputs)
    if not _is_same(before["edge_index"], after.get("edge_index")):
        raise transform.failure("changes the edges, so name it in data.transform")
    added = []
    for key, values in sorted(after.items()):
        if key.startswith("edge_") or _is_same(before.get(key), values):
            continue
        if values.shape[:1] != (graph.num_nodes,):
            raise transform.failure(f"sets {key} to {described(values)}, which has no row for each node")
        rows = values.reshape(graph.num_nodes, -1)
        old = before[key].reshape(graph.num_nodes, -1) if key in before else rows[:, :0]
        appended = _is_same(rows[:, : old.shape[1]], old)
        added.append((rows[:, old.shape[1] :] if appended else rows).double())
    if not added:
        raise transform.failure("adds nothing to the nodes")
    return torch.cat(added, dim=1)


def _transformed(
    transform: UsersFunction, graph: GraphRecord, inputs: Schema
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    data = import_data()
    before = {"edge_index": torch.stack([torch.as_tensor(graph.src), torch.as_tensor(graph.dst)]).long()}
    for field in inputs.fields:
        values = torch.as_tensor(graph.fields(field.level)[field.name])
        values = values[None] if field.level == "graph" else values
        before[key_of(field, inputs)] = values.long() if field.vocabulary else values.float()
    given = data.Data(**{key: values.clone() for key, values in before.items()}, num_nodes=graph.num_nodes)
    result = transform(given)
    if not isinstance(result, data.Data):
        raise transform.failure(
            f"is taken for a PyG transform, so must return a Data, not {described(result)}"
        )
    after = {key: values for key, values in result.to_dict().items() if isinstance(values, Tensor)}
    for count in (result.num_nodes, *(len(after[key]) for key in ("x", "pos") if key in after)):
        if count != graph.num_nodes:
            raise transform.failure(
                f"changed the node count from {graph.num_nodes} to {count}, which must stay; "
                "see model.virtual_node"
            )
    return before, after


def _is_same(one: Tensor | None, other: Tensor | None) -> bool:
    if one is None or other is None or one.shape != other.shape:
        return False
    return torch.allclose(one.double(), other.double(), rtol=0, atol=0, equal_nan=True)


@functools.cache
def _warn_of_dropped(request: str, key: str) -> None:
    log.warning("%s sets %s, which is not used: only its edges are.", request, key)
