"""A user's rewiring: `two_hop(g)` gives `(src, dst)`, all the edges that the model then sees."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from gnnkit.data.columns import array_dtype, offsets_of
from gnnkit.data.records import Array, GraphColumns, GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.plugins.functions import described
from gnnkit.preprocessing.fields import ADDED, with_field, with_new_category
from gnnkit.preprocessing.step import Arrays, Step, as_array

_NEW = -1


class Rewiring(Step):
    """An edge that was there before keeps its fields. `origin` is its number in the stored graph."""

    def of_graph(self, graph: GraphRecord) -> Arrays:
        if self.is_pyg:
            from gnnkit.adapters.pyg_transforms import new_edges

            returned = new_edges(self.function, self.shown(graph), self.inputs)
        else:
            returned = self.function(self.shown(graph))
        size = graph.num_nodes
        src, dst = self._checked(returned, size)
        keys, stored = np.sort(dst * size + src), graph.dst.astype(np.int64) * size + graph.src
        # Of parallel edges, the k-th copy is the stored k-th copy, while there is one.
        origin = stored.searchsorted(keys) + np.arange(len(keys)) - keys.searchsorted(keys)
        origin[origin >= stored.searchsorted(keys, "right")] = _NEW
        made = {"src": keys % size, "dst": keys // size, "origin": origin, "counts": np.array([len(keys)])}
        return {name: values.astype(np.int32) for name, values in made.items()}

    def _checked(self, returned: Any, size: int) -> tuple[Array, Array]:
        failure = self.function.failure
        is_pair = isinstance(returned, (tuple, list)) or getattr(returned, "ndim", 0) == 2
        ends = [as_array(each) for each in returned] if is_pair and len(returned) == 2 else [None, None]
        src, dst = ends
        if src is None or dst is None:
            raise failure(f"must return (src, dst), two arrays of node numbers, not {described(returned)}")
        if src.ndim != 1 or src.shape != dst.shape:
            shapes = f"{list(src.shape)} and {list(dst.shape)}"
            raise failure(f"must return src and dst of one shape [edges], not {shapes}")
        for nodes in (src, dst) if len(src) else ():
            if nodes.dtype.kind == "b" or (nodes != np.round(nodes)).any():
                odd = nodes[0] if nodes.dtype.kind == "b" else nodes[nodes != np.round(nodes)][0]
                raise failure(f"must return whole node numbers, not {odd}")
            if nodes.min() < 0 or nodes.max() >= size:
                raise failure(
                    f"returned an edge at node {nodes[(nodes < 0) | (nodes >= size)][0]}, and the nodes run "
                    f"from 0 to {size - 1}. A rewiring cannot change the node count; see model.virtual_node"
                )
        return src.astype(np.int64), dst.astype(np.int64)

    def extended(self, schema: Schema) -> Schema:
        widened = msgspec.structs.replace(schema, fields=tuple(map(with_new_category, schema.fields)))
        return with_field(widened, ADDED, self.function.request)

    def applied(self, graphs: GraphColumns, made: Arrays) -> GraphColumns:
        kept = made["origin"] != _NEW
        rows = (np.repeat(graphs.edge_offsets[:-1], made["counts"]) + made["origin"])[kept]
        inputs = {field.name: field for field in self.inputs.at("edge")}
        edge = {ADDED.name: (~kept).astype(ADDED.dtype)}
        for name, stored in graphs.edge.items():
            field = inputs.get(name)
            dtype = array_dtype(with_new_category(field)) if field else stored.dtype
            edge[name] = values = np.zeros((len(kept), *stored.shape[1:]), dtype)
            values[kept] = stored[rows]
            if field and field.vocabulary:
                values[~kept] = np.reshape([len(names) for names in field.vocabulary], field.shape)
        return replace(
            graphs, edge_offsets=offsets_of(made["counts"]), src=made["src"], dst=made["dst"], edge=edge
        )
