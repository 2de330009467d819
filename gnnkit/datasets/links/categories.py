"""A category that only held-out edges have would still size a model's tables, and so move its weights."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field
from gnnkit.data.typed import own_rows


def without_unused_edge_categories(
    fields: Sequence[Field], graph: GraphRecord
) -> tuple[tuple[Field, ...], GraphRecord]:
    """The fields of a type of edge go with that type."""
    kept, edge, types = [], {}, list[int]()
    for field in fields:
        if field.level != "edge":
            kept.append(field)
            continue
        values, own = graph.edge[field.name], own_rows(field, graph.edge)
        if field.of_type is not None:
            if field.of_type not in types:
                continue
            field = msgspec.structs.replace(field, of_type=types.index(field.of_type))
        if field.vocabulary and field.role == "input":
            columns = values[own].reshape(-1, field.width).T
            used, numbers = zip(*(np.unique(each, return_inverse=True) for each in columns), strict=True)
            names = (tuple(old[k] for k in each) for old, each in zip(field.vocabulary, used, strict=True))
            field = msgspec.structs.replace(field, vocabulary=tuple(names))
            values = np.zeros_like(values)
            values[own] = np.stack(numbers, axis=1).reshape(-1, *field.shape)
            types = used[0].tolist() if field.holds_types else types
        kept.append(field)
        edge[field.name] = values
    return tuple(kept), replace(graph, edge=edge)
