"""Reading and writing the files of `dgl.save_graphs`. They are DGL's own binary format, not pickles."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gnnkit.core.dgl import import_dgl
from gnnkit.core.errors import InputError
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.user.saved.splits import with_labels
from gnnkit.datasets.user.saved.typed import Edges, Nodes, typed_record
from gnnkit.files.archives import Limits

ENDINGS = (".bin", ".dgl", ".dgraph")

_MAGIC = struct.pack("<Q", 0xDD2E4FF046B4A13F)
_HEADER_BYTES = 4096


def is_dgl_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _is_whole(path: Path) -> bool:
    """DGL crashes on a file that is cut short. A whole one ends with its index, between two sizes."""
    with path.open("rb") as file:

        def number_at(position: int) -> int:
            file.seek(position)
            return int.from_bytes(file.read(8), "little")

        if (size := path.stat().st_size) <= _HEADER_BYTES:
            return False
        if number_at(8) == 1:  # the format of DGL 0.4, which has its index first
            return True
        index_size = number_at(size - 8)
        start = size - 16 - index_size
        return start > _HEADER_BYTES and number_at(start) == index_size == 8 * (number_at(start + 8) + 1)


def key_of(field: Field, schema: Schema) -> str:
    return field.name


def read(path: Path, limits: Limits) -> list[GraphRecord]:
    if not is_dgl_file(path):
        raise InputError("not a file of dgl.save_graphs; a pickled DGL graph is not read", path=path)
    if not _is_whole(path):
        raise InputError("the file is cut short or damaged", path=path)
    limits.check_unpacked(path.stat().st_size, path)
    dgl = import_dgl()
    try:
        graphs, labels = dgl.load_graphs(str(path))
    except Exception as error:  # DGL notices some damage only when it trips over it
        raise InputError("the file is cut short or damaged", path=path) from error
    records = []
    for graph in graphs:
        limits.check_nodes(graph.num_nodes(), path)
        records.append(_plain(graph) if graph.is_homogeneous else _typed(graph))
    try:
        return with_labels(records, _arrays(labels))
    except InputError as error:
        raise InputError(error.cause, path=path) from error


def _plain(graph: Any) -> GraphRecord:
    src, dst = (ends.numpy() for ends in graph.edges())
    return GraphRecord(graph.num_nodes(), src, dst, _arrays(graph.ndata), _arrays(graph.edata))


def _typed(graph: Any) -> GraphRecord:
    nodes = {kind: Nodes(graph.num_nodes(kind), _arrays(graph.nodes[kind].data)) for kind in graph.ntypes}
    edges = {}
    for relation in graph.canonical_etypes:
        src, dst = (ends.numpy() for ends in graph.edges(etype=relation))
        edges[relation] = Edges(src, dst, _arrays(graph.edges[relation].data))
    return typed_record(nodes, edges, {})


def _arrays(tensors: Mapping[str, Any]) -> dict[str, Array]:
    # Sorted, as DGL keeps no order among its keys, and the content id would follow it.
    return {
        key: (t.float() if t.dtype == torch.bfloat16 else t).numpy() for key, t in sorted(tensors.items())
    }


def write(records: Sequence[GraphRecord], path: Path) -> None:
    dgl, graphs = import_dgl(), []
    for record in records:
        graph = dgl.graph(
            (torch.tensor(record.src).long(), torch.tensor(record.dst).long()), num_nodes=record.num_nodes
        )
        graph.ndata.update({key: torch.tensor(values) for key, values in record.node.items()})
        graph.edata.update({key: torch.tensor(values) for key, values in record.edge.items()})
        graphs.append(graph)
    labels = {
        key: torch.tensor(np.stack([record.graph[key] for record in records])) for key in records[0].graph
    }
    try:
        dgl.save_graphs(str(path), graphs, labels)
    except dgl.DGLError as error:
        raise OSError("DGL could not save the file") from error
