"""PyG's `HeteroData` and DGL's heterographs as one graph, with the types one after another in name order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.columns import offsets_of
from gnnkit.data.records import Array, Fields, GraphRecord
from gnnkit.data.schema import Level

Relation = tuple[str, str, str]  # the source's type, a name, the destination's type


class Nodes(NamedTuple):
    size: int
    arrays: Fields


class Edges(NamedTuple):
    src: Array  # numbered within each end's own type
    dst: Array
    arrays: Fields


@dataclass(frozen=True)
class TypedRecord(GraphRecord):
    """Its arrays of nodes and edges are by type, and have only that type's rows."""

    sizes: Mapping[Level, Mapping[str, int]] = field(default_factory=dict)
    arrays: Mapping[Level, Mapping[str, Fields]] = field(default_factory=dict)
    receivers: frozenset[str] = frozenset()  # the types at which an edge ends

    def type_numbers(self, level: Level, names: Sequence[str]) -> Array:
        sizes = self.sizes[level]
        return np.repeat(np.array([names.index(name) for name in sizes], np.int64), list(sizes.values()))

    def node_ids(self) -> Array:
        return np.array(
            [f"{name}:{k}" for name, size in self.sizes["node"].items() for k in range(size)], object
        )


def typed_record(nodes: Mapping[str, Nodes], edges: Mapping[Relation, Edges], graph: Fields) -> TypedRecord:
    sizes = {name: nodes[name].size for name in sorted(nodes)}
    if not sum(sizes.values()):
        raise InputError("it has no nodes")
    starts = dict(zip(sizes, offsets_of(list(sizes.values())).tolist(), strict=False))
    named = {"__".join(relation): relation for relation in edges}
    src, dst = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for name in sorted(named):
        relation = named[name]
        for ends, kind, joined in zip(edges[relation][:2], relation[::2], (src, dst), strict=True):
            if kind not in sizes:
                raise InputError(f"the edges {name!r} join {kind!r} nodes, and there are none")
            if len(ends) and ends.dtype.kind not in "iu":
                raise InputError(f"the edges {name!r} must join whole node numbers, not {ends.dtype} values")
            # Once the types are joined, such a number would pass for a node of the next type.
            for wrong in ends[(ends < 0) | (ends >= sizes[kind])][:1]:
                cause = f"the edges {name!r} name {kind} {wrong}, but those run from 0 to {sizes[kind] - 1}"
                raise InputError(cause)
            joined.append(ends.astype(np.int64) + starts[kind])
    by_name = {name: edges[named[name]] for name in sorted(named)}
    return TypedRecord(
        sum(sizes.values()),
        np.concatenate(src),
        np.concatenate(dst),
        graph=graph,
        sizes={"node": sizes, "edge": {name: len(each.src) for name, each in by_name.items()}},
        arrays={
            "node": {name: nodes[name].arrays for name in sizes},
            "edge": {name: each.arrays for name, each in by_name.items()},
        },
        receivers=frozenset(relation[2] for relation, each in edges.items() if len(each.dst)),
    )


def types_of(records: Sequence[GraphRecord]) -> dict[Level, list[str]]:
    """The names at each level that has any, over all the graphs."""
    typed = [each for each in records if isinstance(each, TypedRecord)]
    if 0 < len(typed) < len(records):
        plain = next(k for k, each in enumerate(records) if not isinstance(each, TypedRecord))
        raise InputError(f"graph {plain} has no types of nodes and edges, and other graphs have")
    levels: tuple[Level, ...] = ("node", "edge")
    names = {level: sorted({name for each in typed for name in each.sizes[level]}) for level in levels}
    return {level: each for level, each in names.items() if each}


def arrays_at(record: GraphRecord, level: Level, kind: str | None = None) -> Fields | None:
    """Those of the level, or of one type there. None where that has no rows, as arrays then often lack."""
    if kind is None:
        return None if level == "edge" and not len(record.src) else record.fields(level)
    assert isinstance(record, TypedRecord)
    return record.arrays[level][kind] if record.sizes[level].get(kind) else None
